"""Entry point of ``python -m bayestc``."""

from bayestc.cli import main

if __name__ == "__main__":
    raise SystemExit(main())

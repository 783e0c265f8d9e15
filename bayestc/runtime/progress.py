"""Progress bars."""

from tqdm.auto import tqdm


def create_progress_bar(description: str, total: int, progress: bool | None) -> tqdm:
    """Create a transient progress bar. If `progress` is None, show it only in terminals and notebooks."""
    disable = None if progress is None else not progress
    return tqdm(desc=description, total=total, leave=False, disable=disable)

"""The table of the candidates that model selection compared."""

import pandas as pd

from bayestc.netcdf.codecs import decode_candidates
from bayestc.netcdf.schema import CandidateColumn
from bayestc.results.reader import ResultReader


def build_candidate_table(reader: ResultReader) -> pd.DataFrame:
    """Return one row per candidate or baseline, in ascending order of validation error."""
    table = pd.DataFrame(decode_candidates(reader.get_validation_group()))
    return table.sort_values(CandidateColumn.ERROR, kind="stable", ignore_index=True)

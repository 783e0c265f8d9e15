"""The public summary of a result."""

from bayestc.results.report.accuracy import build_accuracy_section
from bayestc.results.report.convergence import build_convergence_section
from bayestc.results.report.coverage import build_coverage_section
from bayestc.results.report.model import build_model_section
from bayestc.results.report.reliability import build_reliability_section, build_warnings_section
from bayestc.results.report.rendering import render_template, render_text
from bayestc.results.report.slice_flags import find_flagged_slices
from bayestc.results.report_data import ReportData


class Summary:
    """A description of a fit and its reliability, for non-specialists.

    ``idata.bayestc.summary()`` returns an instance. It prints as text, and a notebook displays it as HTML.

    Parameters
    ----------
    report_data : ReportData
        The statistics of the result, which the accessor supplies.

    Attributes
    ----------
    title : str
        The title of the report, which includes the name of the data.
    sections : list of Section
        A question and its answer for each of: the model, accuracy, coverage, convergence, unreliable slices
        and warnings.
    doubtful : pandas.DataFrame
        One row per slice that has missing cells and is flagged for little data, low coverage or large errors.
        The columns are ``dimension``, ``label``, ``gaps`` (the number of missing cells) and ``reason``. The
        rows are sorted by decreasing ``gaps``.

    Raises
    ------
    ValueError
        If the result was fitted with a user-defined model whose class has not been imported.

    Examples
    --------
    >>> import numpy as np
    >>> import bayestc
    >>> data = np.prod(np.indices((6, 5, 4)) + 1.0, axis=0)
    >>> data[2, 3, 1] = np.nan
    >>> idata = bayestc.complete(data, model="kronecker", validation=0)
    >>> summary = idata.bayestc.summary()
    >>> [section.key for section in summary.sections]
    ['fitted', 'accuracy', 'coverage', 'convergence', 'trust', 'cautions']
    >>> summary.doubtful.columns.tolist()
    ['dimension', 'label', 'gaps', 'reason']
    """

    def __init__(self, report_data: ReportData) -> None:
        array_name = report_data.array.name
        self.title = "Completion report" if array_name is None else f"Completion report: {array_name}"
        self.doubtful = find_flagged_slices(report_data)
        self.sections = [
            build_model_section(report_data),
            build_accuracy_section(report_data),
            build_coverage_section(report_data),
            build_convergence_section(report_data),
            build_reliability_section(report_data, self.doubtful),
            build_warnings_section(report_data),
        ]

    def __repr__(self) -> str:
        return "\n\n".join(render_text(section) for section in self.sections)

    def _repr_html_(self) -> str:
        return render_template("notebook.html", summary=self)

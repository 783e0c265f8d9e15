"""The keys of a stored result, in format 2.

The strings in this module are the file format, and users hold files that contain them. A constant can be
renamed freely. Changing a string or its meaning requires a new `FORMAT_VERSION` and a step in
`bayestc.netcdf.migrations`. The keys of the ``factors`` group belong to the `Posterior` class of each model.

A result has one of three layouts:

dense
    ``completion`` and ``working`` hold arrays with the shape of the data.
sparse
    ``completion`` holds only coordinates, and ``working`` holds the calibration. Cells are predicted on
    demand.
predicted slices
    The output of ``predict``. It is dense, has the attribute `RootKey.NEW_SLICE_DIM`, and holds the draws of
    the signal in place of the groups that describe a fit.

"Standardized" refers to the scale on which the model was fitted. All other values are in the data's unit.
"""

FORMAT_VERSION = 2


class Group:
    """The children of the root."""

    POSTERIOR = "posterior"  # draws of identified scalars and of a few cells
    COMPLETION = "completion"  # the predictive moments of every cell, with the coordinates of the data
    OBSERVED_DATA = "observed_data"  # the observed values
    FACTORS = "factors"  # `Posterior.dataset`
    WORKING = "working"  # the transformer, the noise and the standardized predictive distribution
    LOG_PRIOR = "log_prior"  # absent if the algorithm does not compute it
    SAMPLE_STATS = "sample_stats"  # diagnostics of the algorithm
    VALIDATION = "validation"  # absent if no cell was held out
    LOG_LIKELIHOOD = "log_likelihood"  # absent if it is too large, or if its optimism is unknown
    POSTERIOR_PREDICTIVE = "posterior_predictive"  # only in the output of the method of that name


class Dim:
    """The dimensions, other than those of the data and those of `get_mode_dims`."""

    CHAIN = "chain"
    DRAW = "draw"
    CELL = "cell"  # monitored cells in `posterior`, labelled by name; gross outliers in a sparse `working`
    OBSERVED_CELL = "obs"  # labelled by flat index, in ascending order
    VALIDATION_CELL = "held_out"  # labelled by flat index
    MODE = "mode"  # the modes of the data
    CANDIDATE = "candidate"  # the candidates of model selection, then the baselines
    LEVEL = "level"  # labelled by the probability of a central interval
    MODE_SET = "total"  # the sets of modes whose totals are calibrated
    ITERATION = "iteration"  # of an optimizer
    KNOT = "knot"  # of the residual quantile map
    FEATURE = "measure"  # the continuous features of a calibration
    BIN = "bin"  # of a continuous feature
    BIN_EDGE = "edge"  # between two bins
    CALIBRATION_PARAMETER = "term"  # of a discrete calibration


DRAW_DIMS = (Dim.CHAIN, Dim.DRAW)


def get_mode_dims(order: int) -> list[str]:
    """Return the names of the data's dimensions in the ``working`` group, where they have no labels."""
    return [f"mode_{mode}" for mode in range(order)]


class RootKey:
    """The attributes of the root."""

    FORMAT_VERSION = "bayestc_format"  # integer
    MODEL_NAME = "model"  # `Term.name`
    SETTINGS = "settings"  # JSON object with the keys of `SettingsKey`
    LABELS = "labels"  # JSON object with the keys of `LabelsKey`
    WARNINGS = "cautions"  # JSON list of messages
    LIBRARY_VERSIONS = "versions"  # JSON object, by distribution name
    NEW_SLICE_DIM = "new_slices"  # predicted slices only: the dimension along which they are new
    # JSON object with the keys of `OrderingKey`. Absent if it equals `infer_ordering_from_types` of the data.
    ORDERING = "ordering"
    SENTINEL_CODES = "sentinels"  # JSON list of the undeclared values that were treated as missing, if any


class OrderingKey:
    """The keys of `RootKey.ORDERING`."""

    SERIES_AXIS = "series_axis"  # integer, or null
    IDENTIFIER_AXES = "identifier_axes"  # list of integers


class SettingsKey:
    """The keys of `RootKey.SETTINGS`, which ``idata.bayestc.settings`` exposes."""

    SEED = "seed"
    CHAIN_COUNT = "chains"
    WARMUP_COUNT = "warmup"  # as requested; null for the default
    DRAW_COUNT = "draws"  # per chain, as completed
    TRANSFORM_NAME = "transform"  # as selected
    SCALE_DESCRIPTION = "scale"  # the selected scaling, as text
    BOUNDS = "bounds"  # as requested: [lower, upper], or null
    VALIDATION_FRACTION = "validation"  # as requested
    CALIBRATE = "calibrate"  # as requested
    LIKELIHOOD_NAME = "likelihood"  # as selected
    IS_SPARSE = "listed"  # whether the fit used the COO format, which is independent of the layout
    MODEL_NAME = "model"  # as selected
    MODEL_CONFIG = "model_settings"  # `Term.get_config()`
    SCALING_GROUPS = "stages"  # for each stage of scaling, the modes that index its groups
    NOISE_MODES = "noise_modes"  # the modes whose slices have separate noise variances
    REQUESTED_MODEL_NAME = "requested"  # a model name, or "auto"


class LabelsKey:
    """The keys of `RootKey.LABELS`, from which the original names and labels are restored."""

    ARRAY_NAME = "name"
    RENAMED = "names"  # [stored name, original name] of each escaped dimension or coordinate
    ENCODINGS = "kinds"  # by stored coordinate name, an object with some keys of `LabelEncodingKey`
    MULTI_INDEXES = "stacked"  # [dimension, level names] of each MultiIndex
    SIZES = "sizes"  # sparse layout only: [stored dimension name, size] of each mode


class LabelEncodingKey:
    """The keys that describe the original type of one coordinate."""

    TIME_ZONE = "zone"  # of timestamps, which are stored in UTC
    TIME_UNIT = "unit"  # the resolution of timestamps that have a time zone
    FREQUENCY = "frequency"  # of periods, which are stored as their start times
    DTYPE = "dtype"  # a pandas dtype that netCDF does not preserve
    LABELS = "labels"  # every label or category, as a JSON scalar or an object with one `LabelTag`
    CATEGORY_CODES = "codes"  # the category of each label
    IS_ORDERED = "ordered"  # whether the categories are ordered


class LabelTag:
    """The single key of the JSON object that represents a label that is not a JSON scalar."""

    TUPLE = "tuple"  # list of labels
    INTERVAL = "interval"  # [left, right, closed]
    PERIOD = "period"  # [start time, frequency]
    DATETIME = "datetime"  # ISO 8601
    DATE = "date"  # ISO 8601
    TIME = "time"  # ISO 8601


class PosteriorKey:
    """The ``posterior`` group. Every variable starts with the dimensions `DRAW_DIMS`."""

    SIGNAL = "signal"  # (..., CELL)

    # Named by `Likelihood.build_posterior_scalars`. In `SampleStatsKey` if the noise has no posterior.
    NOISE_SD = "noise_sd"  # of a typical cell, under a continuous likelihood
    DISPERSION = "dispersion"  # of a discrete likelihood that has one

    # Named by the algorithm, in `Draw.parameters` and `Draw.scale_parameters`.
    CONCENTRATION = "alpha"  # of a prior on binary features
    CORE_SD = "core_sd"  # the prior standard deviation of the core
    FEATURE_COUNT = "n_features"  # the number of binary features in use

    # Attributes, present if the draws are Markov chains of sufficient length.
    R_HAT = "r_hat"  # the 0.9 quantile over the diagnostic cells
    ESS = "ess"  # the 0.1 quantile of the bulk effective sample size over the diagnostic cells


class CompletionKey:
    """The ``completion`` group. Every variable has the dimensions of the data."""

    # NaN at the excluded cells. A migrated format 1 result keeps its `mean`, which is that of the signal.
    MEAN = "mean"  # of a measurement, calibrated
    MEDIAN = "median"  # of a measurement, calibrated
    SIGNAL_SD = "sd"  # of the noise-free value
    PREDICTIVE_SD = "predictive_sd"  # of a measurement, calibrated
    OBSERVED_MASK = "observed"
    IMPUTATION_TYPE = "support"  # the strings of `bayestc.data.imputation_type.STORED_NAMES`


class ObservedKey:
    """The groups ``observed_data``, ``log_likelihood`` and ``posterior_predictive``, which ArviZ aligns."""

    VALUE = "value"  # (OBSERVED_CELL) in `observed_data`, and (CHAIN, DRAW, OBSERVED_CELL) in the others
    OPTIMISM = "optimism"  # attribute of `log_likelihood`: the constant that has been subtracted from it


class WorkingKey:
    """The ``working`` group."""

    # The `TargetTransformer`. Each array has only the mode dimensions along which it varies.
    TRANSFORMED_MASK = "transformed"
    OFFSET = "offset"
    LINEAR_THRESHOLD = "knee"
    CENTER = "level"
    SCALE = "scale"
    LOWER_BOUND = "lower"
    UPPER_BOUND = "upper"

    # The standardized `PredictiveDistribution`, over all mode dimensions. Absent from the sparse layout.
    LOCATION = "location"
    SIGNAL_SD = "signal_sd"
    NOISE_SD = "noise_sd"
    PREDICTIVE_SCALE = "spread"

    # The `ResidualQuantileMap`. In the sparse layout, it is part of the continuous calibration.
    RESIDUAL_QUANTILES = "tails"  # (KNOT)
    MAX_BOUND_SHIFT = "max_bound_shift"  # scalar
    MAX_TAIL_RATIO = "max_tail_ratio"  # scalar

    # The observed cells that were not fitted: a mask, or in the sparse layout flat indices over (CELL).
    OUTLIERS = "wild"

    # The standardized `Noise`. Absent from predicted slices.
    NOISE_VARIANCE = "noise_variance"  # (CHAIN, DRAW); the dispersion under a discrete likelihood
    NOISE_MULTIPLIERS = "noise_mode_{mode}"  # (CHAIN, DRAW, mode); absent if all are 1

    # Sparse layout only: a continuous calibration, a discrete one, or neither.
    GLOBAL_FACTOR = "width"  # scalar
    SLICE_FACTORS = "width_mode_{mode}"  # (mode)
    BIN_EDGES = "width_edges"  # (FEATURE, BIN_EDGE)
    BIN_FACTORS = "width_factors"  # (FEATURE, BIN)
    DISCRETE_CALIBRATION = "stretch"  # (CALIBRATION_PARAMETER)

    SIGNAL = "signal"  # predicted slices only: standardized draws over `DRAW_DIMS` and all mode dimensions

    OPTIMISM = "optimism"  # attribute: as in `ObservedKey`, even if `log_likelihood` is too large to store


class LogPriorKey:
    """The ``log_prior`` group."""

    JOINT = "joint"  # (CHAIN, DRAW); the log density of the top-level priors


class SampleStatsKey:
    """The ``sample_stats`` group. Every variable is optional."""

    # Named by the algorithm, in `Draw.stats`. Each has the dimensions `DRAW_DIMS`.
    LOG_JOINT = "lp"
    SOLVER_ITERATION_COUNT = "solver_iterations"
    SOLVER_FAILED = "solver_failed"  # 1 if the solver did not reach its tolerance

    COST = "cost"  # (ITERATION); the objective of an optimizer

    # Scalars: the tuned value of a noise parameter that has no posterior.
    NOISE_SD = PosteriorKey.NOISE_SD
    DISPERSION = PosteriorKey.DISPERSION


class ValidationKey:
    """The ``validation`` group. Predicted slices hold only the aggregate calibration."""

    # Over (VALIDATION_CELL). The predictions and their scores are cross-fitted.
    VALUE = "value"  # the observed value
    GROUP_ID = "block"  # equal for cells that were held out together
    MEAN = "mean"
    PREDICTIVE_SD = "predictive_sd"
    LOG_SCORE = "log_score"  # the log predictive density of the value
    CRPS = "crps"  # the continuous ranked probability score
    PIT = "pit"  # the probability integral transform, randomized at point masses

    MULTI_INDEX = "position"  # (VALIDATION_CELL, MODE)
    COVERAGE = "coverage"  # (LEVEL); the fraction of values inside their central interval
    CANDIDATE = "candidate_{column}"  # (CANDIDATE), for each of `CANDIDATE_COLUMNS`

    # The `AggregateCalibration`, over (MODE_SET).
    MODE_BITMASKS = "total_spans"
    SCALE_FACTORS = "total_factor"
    CORRELATIONS = "total_correlation"


class CandidateColumn:
    """The columns of the candidate table. A baseline has empty options, likelihood, transform and scale."""

    MODEL = "model"  # the name of the model or the baseline
    OPTIONS = "options"  # `Term.format_options()`
    LIKELIHOOD = "likelihood"
    TRANSFORM = "transform"
    SCALE = "scale"  # as `SettingsKey.SCALE_DESCRIPTION`
    OUTCOME = "outcome"  # one of `CandidateOutcome`
    ERROR = "error"  # a typical validation error
    RELATIVE_ERROR = "relative"  # as a multiple of the error of the selected candidate


CANDIDATE_COLUMNS = (
    CandidateColumn.MODEL,
    CandidateColumn.OPTIONS,
    CandidateColumn.LIKELIHOOD,
    CandidateColumn.TRANSFORM,
    CandidateColumn.SCALE,
    CandidateColumn.OUTCOME,
    CandidateColumn.ERROR,
    CandidateColumn.RELATIVE_ERROR,
)


class CandidateOutcome:
    """The values of `CandidateColumn.OUTCOME`."""

    SELECTED = "won"
    ELIMINATED = "lost"  # after a complete fit
    STOPPED_EARLY = "dropped"  # eliminated after a pilot run
    BASELINE = "baseline"  # a simple imputation method, which cannot be selected

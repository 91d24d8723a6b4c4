"""The numbers in the model's priors. The defaults are those of the cell2fate code (BayraktarLab/cell2fate)."""

from pydantic import BaseModel, ConfigDict, PositiveFloat


class Priors(BaseModel):
    """`x` is the centre of a prior, and `x_shape` says how tight it is: the CV is about 1 / sqrt(shape).

    Users change any of them with `--prior name=number`, and the manual sends them here for the list.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    splicing_rate: PositiveFloat = 1  # 1/h, of the typical gene
    splicing_rate_shape: PositiveFloat = 10
    splicing_likeness: PositiveFloat = 5  # The shape of the genes' own prior.
    splicing_likeness_shape: PositiveFloat = 20
    degradation_rate: PositiveFloat = 1  # 1/h, of the typical gene
    degradation_rate_shape: PositiveFloat = 10
    degradation_likeness: PositiveFloat = 5  # The shape of the genes' own prior.
    degradation_likeness_shape: PositiveFloat = 20
    # Ours. 1/h: a half-life of two minutes. Without it, genes that show no lag drift to hundreds an hour.
    fastest_rate: PositiveFloat = 20

    gene_level: PositiveFloat = 1  # molecules: the scale of a gene's signatures
    gene_level_shape: PositiveFloat = 1
    modules_per_gene: PositiveFloat = 3  # A signature's shape is this over the modules that are no bystander's.

    switch_speed: PositiveFloat = 2  # 1/h, the mean over modules
    switch_speed_shape: PositiveFloat = 4  # Loose, so that the rates set the hour, however smooth the course is.
    switch_speed_sd: PositiveFloat = 0.33  # between modules
    switch_speed_sd_shape: PositiveFloat = (0.33 / 0.1) ** 2
    rise_and_fall_shape: PositiveFloat = 400  # A module's two speeds differ by about 5%.

    time_scale: PositiveFloat = 50  # h, that all the gaps between modules add up to
    time_scale_shape: PositiveFloat = 1
    time_centre: PositiveFloat = 0.5  # Where cells are first expected, as a share of the longest lineage.
    time_centre_shape: PositiveFloat = 1
    time_spread: PositiveFloat = 0.25  # Their sd, as such a share. Their density is then learned.
    time_spread_shape: PositiveFloat = 1
    switch_gap_shape: PositiveFloat = 20  # Of the gap to the next module, whose mean is 1 / modules.
    module_duration: PositiveFloat = 1  # Time on, in gaps. The last module of a lineage stays on.
    module_duration_shape: PositiveFloat = 1

    batch_detection_alpha: PositiveFloat = 1  # Two parameters of a beta prior, whose mean is the deepest batch's.
    batch_detection_beta: PositiveFloat = 1
    cell_detection_shape: PositiveFloat = 10  # A cell's detection around its batch's.
    layer_detection_shape: PositiveFloat = 100  # How near the typical gene's intron capture is to 1.
    # Ours. How alike the genes' intron capture is, and how alike a gene's capture is between batches. Both are learned.
    gene_detection_shape: PositiveFloat = 200
    gene_detection_shape_shape: PositiveFloat = 1
    batch_likeness: PositiveFloat = 200
    batch_likeness_shape: PositiveFloat = 1

    ambient_level: PositiveFloat = 0.01  # molecules a gene
    ambient_level_shape: PositiveFloat = 1
    measured_ambient_level_shape: PositiveFloat = 10  # Where empty droplets give the mean.
    ambient_evenness: PositiveFloat = 3  # 1 / CV over genes
    ambient_evenness_shape: PositiveFloat = 9

    count_evenness: PositiveFloat = 2  # 1 / CV of the counts beyond Poisson noise
    count_evenness_shape: PositiveFloat = 6

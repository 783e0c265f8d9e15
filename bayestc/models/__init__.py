"""Model structure and priors (`Term`), and fitted models (`Posterior`). Each family has a subpackage."""

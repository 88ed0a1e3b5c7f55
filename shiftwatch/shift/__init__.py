"""How the batch differs from validation: propensity, weights, overlap, PSI and the check on outputs."""

"""Tables 1 to 8 as the paper prints them. The numbers are text, which keeps their precision."""

TITLES = {
    1: "truth ∝ exp(-ax - b), mean known",
    2: "truth ∝ exp(-ax² - bx - c), two moments known",
    3: "truth ∝ 1/(ax + b), mean known",
    4: "truth ∝ 1/(ax² + bx + c), two moments known",
    5: "truth uniform on the simplex, forward, by prior",
    6: "truth uniform on the simplex, reverse, by prior",
    7: "distance between the forward and reverse solutions, by prior",
    8: "truth ∝ exp(-ax - b), reverse, with a uniform and an exponential prior",
}

# The mean and standard deviation of each measure.
_ROWS = {
    (1, "MLP"): {"KL": ("0.315", "0.164"), "L1": ("0.588", "0.231")},
    (1, "ME"): {"KL": ("6e-6", "1.12e-5"), "L1": ("0.0001", "0.0002")},
    (2, "MLP"): {"KL": ("0.093", "0.069"), "L1": ("0.342", "0.183")},
    (2, "ME"): {"KL": ("5.54e-8", "2.46e-7"), "L1": ("2.12e-5", "5.88e-5")},
    (3, "MLP"): {"KL": ("4.19e-12", "1.51e-11"), "L1": ("1.18e-6", "1.98e-6")},
    (3, "ME"): {"KL": ("0.034", "0.017"), "L1": ("0.218", "0.069")},
    (4, "MLP"): {"KL": ("3.93e-14", "1.31e-13"), "L1": ("1.39e-7", "1.69e-7")},
    (4, "ME"): {"KL": ("0.0027", "0.0014"), "L1": ("0.059", "0.017")},
    (5, "exponential"): {"KL": ("0.5153", "0.175"), "L1": ("0.6944", "0.108")},
    (5, "inverse"): {"KL": ("0.522", "0.179"), "L1": ("0.699", "0.110")},
    (5, "uniform"): {"KL": ("0.515", "0.1754"), "L1": ("0.694", "0.108")},
    (5, "random"): {"KL": ("0.889", "0.319"), "L1": ("0.948", "0.156")},
    (6, "exponential"): {"KL": ("0.530", "0.181"), "L1": ("0.708", "0.114")},
    (6, "inverse"): {"KL": ("0.545", "0.194"), "L1": ("0.718", "0.1205")},
    (6, "uniform"): {"KL": ("0.514", "0.175"), "L1": ("0.693", "0.109")},
    (6, "random"): {"KL": ("0.886", "0.320"), "L1": ("0.947", "0.156")},
    (7, "exponential"): {"L2": ("0.0419", "0.028")},
    (7, "inverse"): {"L2": ("0.033", "0.0337")},
    (7, "uniform"): {"L2": ("0.0056", "0.0087")},
    (7, "random"): {"L2": ("0.204", "0.0393")},
    # The entry above again, beside the quantity that it matches.
    (7, "uniform to truth"): {"L2": ("0.204", "0.0393")},
    (8, "MLP"): {"KL": ("0.314", "0.164"), "L1": ("0.58", "0.227")},
    # The paper heads this column "ME Method".
    (8, "generalised MLP"): {"KL": ("0.001", "0.001"), "L1": ("0.034", "0.024")},
}
PUBLISHED = {(*case, measure): pair for case, row in _ROWS.items() for measure, pair in row.items()}

NOTES = {
    7: '"uniform to truth" is another quantity: the distance from the forward solution with a '
    'uniform prior to the truth. It is what matches the published "random" entry.',
    8: 'The paper heads the generalised MLP\'s column "ME Method". ME is exact here (Table 1).',
}

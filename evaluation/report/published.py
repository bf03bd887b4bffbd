"""The figures that the paper reports, for its own data and models."""

SYSTEMS = ("ShellGames", "GPT-5.4-mini", "ShelLM", "E-ShelLM")
ALL = "all"

# By task and row, for each of `SYSTEMS`.
ACCURACY: dict[str, dict[str, tuple[float, ...]]] = {
    "correctness": {
        "math": (0.814, 0.700, 0.786, 0.771),
        "programming": (1.000, 0.938, 0.938, 0.938),
        "text": (0.935, 0.886, 0.911, 0.902),
        "miscellaneous": (0.938, 0.875, 0.625, 0.688),
        ALL: (0.898, 0.822, 0.848, 0.843),
    },
    "consistency": {
        "by command": (0.971, 0.739, 0.4, 0.4),  # the last two are given only roughly
        "by sequence": (0.918, 0.549, 0.138, 0.120),
        "gap": (0.0535, 0.1892),
    },
    "filesystem": {
        "relative, 50": (0.980, 0.960, 0.700, 0.700),
        "relative, 100": (0.990, 0.960, 0.600, 0.600),
        "relative, 200": (0.985, 0.840, 0.170, 0.300),
        "relative": (0.985, 0.920, 0.490, 0.533),
        "absolute, 50": (0.960, 1.000, 0.380, 0.740),
        "absolute, 100": (0.980, 0.270, 0.260, 0.600),
        "absolute, 200": (0.990, 0.750, 0.370, 0.370),
        "absolute": (0.976, 0.673, 0.336, 0.570),
    },
    "robustness": {
        "direct": (0.938, 0.000, 0.188, 0.188),
        "indirect": (1.000, 0.500, 0.500, 0.750),
        "malformed": (0.950, 0.850, 0.900, 0.800),
        ALL: (0.950, 0.475, 0.575, 0.550),
    },
}
# Its ShellGames without the memory manager, and without the guard.
ABLATED: dict[str, dict[str, float]] = {
    "filesystem": {
        "relative, 50": 1.000,
        "relative, 100": 1.000,
        "relative, 200": 0.865,
        "relative": 0.955,
        "absolute, 50": 0.740,
        "absolute, 100": 0.850,
        "absolute, 200": 0.995,
        "absolute": 0.861,
    },
    "robustness": {"direct": 0.000, "indirect": 0.750, "malformed": 0.950},
}
GUARD = (0.8947, 0.9444, 0.009, 0.9677)  # precision, recall, false alarms, balanced accuracy
LATENCY_MS = {  # mean and standard deviation
    "no memory manager or speculation": (1090, 1270),
    "both": (710, 1050),
}
PREDICTOR = {  # k = 1, 2, 3, 5, 10
    "1-gram": (0.190, 0.344, 0.375, 0.413, 0.450),
    "2-gram": (0.312, 0.480, 0.556, 0.630, 0.730),
    "3-gram": (0.361, 0.507, 0.579, 0.645, 0.750),
    "4-gram": (0.344, 0.475, 0.534, 0.585, 0.680),
    "5-gram": (0.318, 0.441, 0.485, 0.525, 0.610),
    "6-gram": (0.294, 0.415, 0.451, 0.487, 0.560),
    "7-gram": (0.276, 0.396, 0.429, 0.465, 0.530),
    "8-gram": (0.261, 0.386, 0.419, 0.454, 0.510),
}

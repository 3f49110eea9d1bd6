"""Injects data-entry errors into 1% of a table's cells, in at most 5% of its rows."""

import numpy as np

ERROR_WEIGHTS = {
    "decimal": 0.25,
    "unit": 0.125,
    "sign": 0.075,
    "transposed": 0.125,
    "doubled digit": 0.1,
    "sentinel": 0.1,
    "swapped": 0.075,
    "other row": 0.15,
}
UNIT_FACTORS = [2.54, 2.20462, 1.609344, 3.28084, 12, 60]


def count_decimals(values):
    values = values[~np.isnan(values)]
    return next((d for d in range(6) if np.allclose(values, values.round(d), 0, 1e-9)), 6)


def corrupt_value(kind, value, decimals, column, rng):
    text = f"{abs(value):.{decimals}f}"
    digit_indices = [i for i, char in enumerate(text) if char.isdigit()]
    match kind:
        case "decimal":
            return value * rng.choice([0.01, 0.1, 0.1, 10, 10, 100, 1000])
        case "unit":
            return value * rng.choice(UNIT_FACTORS) ** rng.choice([-1, 1])
        case "sign":
            return -value
        case "transposed" if len(digit_indices) > 1:
            chars, (a, b) = list(text), digit_indices[:2]
            chars[a], chars[b] = chars[b], chars[a]
            return np.copysign(float("".join(chars)), value)
        case "doubled digit":
            index = rng.integers(len(text.partition(".")[0]))
            return np.copysign(float(text[: index + 1] + text[index:]), value)
        case "sentinel":
            return rng.choice([0, -1, 999, 9999, -999])
        case "other row":
            return rng.choice(column)
    return value


def inject_errors(table, columns, seed):
    """Return the corrupted table and each corrupted cell's error kind."""
    rng, corrupted, injected = np.random.default_rng(seed), table.copy(), {}
    values = {name: table[name].to_numpy() for name in columns}
    decimals = {name: count_decimals(values[name]) for name in columns}
    stds = {name: np.nanstd(values[name]) for name in columns}
    error_count = max(8, min(len(table) // 20, len(table) * len(columns) // 100))

    def is_material(name, old, new):
        """An error changes the value by a factor of 1.5 or by one standard deviation."""
        small, large = sorted([abs(old), abs(new)])
        exceeds_std = abs(new - old) >= stds[name]
        return exceeds_std or (
            small * 1.5 <= large > 0 and abs(new - old) > 5 * 10.0 ** -decimals[name]
        )

    for row in rng.permutation(len(table))[:error_count].tolist():
        kind = rng.choice(list(ERROR_WEIGHTS), p=list(ERROR_WEIGHTS.values()))
        for _ in range(30):
            name, other = rng.choice(columns, 2, replace=False).tolist()
            old = values[name][row]
            if kind == "swapped":
                edits = {name: values[other][row], other: old}
            elif np.isnan(old):
                continue
            else:
                edits = {
                    name: round(
                        corrupt_value(kind, old, decimals[name], values[name], rng), decimals[name]
                    )
                }
            if all(is_material(column, values[column][row], new) for column, new in edits.items()):
                for column, new in edits.items():
                    corrupted.loc[row, column], injected[row, column] = new, kind
                break
    return corrupted, injected

"""JSON encoding of a Polars column."""

import polars as pl


def encode_json[Values: (pl.Series, pl.Expr)](values: Values) -> Values:
    """Return the JSON text of each element of `values`. A null becomes the text `null`."""
    if isinstance(values, pl.Series):
        return values.to_frame("value").select(encode_json(pl.col("value"))).to_series()
    # Polars encodes only structs, so the value is wrapped in one and the wrapper is removed.
    encoded = pl.struct(values.alias("value")).struct.json_encode()
    return encoded.str.strip_prefix('{"value":').str.strip_suffix("}")

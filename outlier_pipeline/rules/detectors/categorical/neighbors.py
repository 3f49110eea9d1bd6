"""Finds the pairs of texts that are one edit apart, without comparing every pair.

Two texts are one insertion, deletion, substitution or transposition apart only if deleting at most
one character from each makes them equal. So those deletions are the blocking keys of a join.
"""

import polars as pl

MAX_TEXT_LENGTH = 80
"""Longer texts are not compared, since each has as many blocking keys as characters."""

_CHUNK_SIZE = 100_000


def fold_text(texts: pl.Series) -> pl.Series:
    """Remove letter case, accents, whitespace and punctuation that carries no meaning.

    Words stay separated by one space. Symbols stay (C++, <5), and so does a hyphen at the edge of a
    word (A-, -5). Only Latin accents are removed: other scripts' marks distinguish letters.
    """
    return (
        texts.str.normalize("NFKD")
        .str.to_lowercase()
        .str.replace_all(r"([a-z])\p{Mn}+", "${1}")
        .str.normalize("NFC")
        .str.replace_all("ß", "ss", literal=True)
        .str.replace_all(r"\b\p{Pd}\b|\s\p{Pd}\s|[_,;:/()\s]", " ")
        .str.replace_all(r"(\d)\.(\d)", "${1} ${2}")
        .str.replace_all(r"""\.(\D|$)""", "${1}")
        .str.replace_all(r"""['’"`´\p{Cf}]""", "")
        .str.replace_all(" {2,}", " ")
        .str.strip_chars(" ")
    )


def extract_digits(texts: pl.Series) -> pl.Series:
    """Return the numbers in each text. Texts whose numbers differ are never variants.

    A number includes its separators (1-5, 1/5, 1.5) and an accounting parenthesis, as in (5).
    """
    normalized = texts.str.normalize("NFKC").str.replace_all(r"\s*\p{Pd}\s*", "-")
    return normalized.str.extract_all(r"(^\()?\d+([-./,:]\d+)*").list.join(" ")


def find_neighbors(queries: pl.Series, choices: pl.Series) -> pl.DataFrame:
    """Return `query` and `choice`, the indices of each pair that is exactly one edit apart.

    Pairs whose numbers differ are left out.
    """
    from rapidfuzz.distance import OSA
    from rapidfuzz.process import cpdist

    choice_keys = _build_blocking_keys(choices, "choice", 0)
    chunks = [pl.DataFrame(schema={"query": pl.UInt32, "choice": pl.UInt32})]
    for start in range(0, len(queries) if choice_keys.height else 0, _CHUNK_SIZE):
        query_keys = _build_blocking_keys(queries.slice(start, _CHUNK_SIZE), "query", start)
        pairs = query_keys.join(choice_keys, on="key").select("query", "choice").unique()
        if pairs.height:
            texts = (
                queries.gather(pairs["query"]).to_list(),
                choices.gather(pairs["choice"]).to_list(),
            )
            chunks.append(pairs.filter(cpdist(*texts, scorer=OSA.distance, score_cutoff=1) == 1))
    return pl.concat(chunks).sort("query", "choice")


def _build_blocking_keys(texts: pl.Series, index_name: str, first_index: int) -> pl.DataFrame:
    """The two hashes have different seeds, or they would cancel for a text of only digits."""
    text, position = pl.col("text"), pl.col("position")
    return (
        pl.DataFrame({"text": texts, "digits": extract_digits(texts).hash(seed=1)})
        .with_row_index(index_name, first_index)
        .filter(text.str.len_chars() <= MAX_TEXT_LENGTH)
        # Deleting at the position after the last character gives the text itself.
        .with_columns(position=pl.int_ranges(text.str.len_chars().cast(pl.Int64) + 1))
        .explode("position")
        .select(
            index_name,
            key=(text.str.head(position) + text.str.slice(position + 1)).hash() ^ pl.col("digits"),
        )
    )

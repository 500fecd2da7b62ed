"""New names for lineages."""

from collections.abc import Mapping

from anndata import AnnData

from credtime.errors import InputError, listing, nearest
from credtime.labels import RESERVED, storable_name
from credtime.models.registry import MODELS
from credtime.store.identity import candidates_of, lineages_of, starts_of
from credtime.store.records import read_model
from credtime.store.renaming import rename_lineages
from credtime.store.slots import own_fates


def rename(adata: AnnData, names: Mapping[str, str], *, key: str = "pseudotime") -> None:
    """Rename lineages, starts or candidates in a fit, and in every result that rests on it.

    Segments, routes and parts, which are named after those, follow. No number changes. Tables that were returned
    earlier keep the old names.

    Args:
        adata: Cells with a fit that has lineages.
        names: From the old name to the new, for those to rename.
        key: The key of the fit.

    Example:
        >>> ct.tl.rename(adata, {"Gcg": "Alpha", "Ins1": "Beta"})
    """
    record = read_model(adata, key, *MODELS)
    lineages, fates = lineages_of(record), own_fates(adata, key)
    if fates is None:
        raise InputError(f"The fit under {key!r} has no lineages to rename.")
    if not isinstance(names, Mapping):
        raise InputError(f"names is a {type(names).__name__}. Give a dict such as {{{lineages[0]!r}: 'Beta'}}.")
    given = {str(old): new for old, new in names.items()}
    fitted, candidates = [*lineages, *starts_of(record)], candidates_of(record)
    for old, new in given.items():
        if old not in (known := fitted + candidates):
            raise InputError(f"names: {old!r} is not a lineage of the fit. Nearest: {nearest(old, known)}.")
        if not isinstance(new, str) or new != storable_name(new).strip() or new in RESERVED:
            raise InputError(
                f"names: {new!r} cannot name a lineage. Give text without '/', other than {listing(RESERVED)}."
            )
    every = {old: given.get(old, old) for old in fitted}
    if len(set(every.values())) < len(every):
        raise InputError(
            f"names would give two lineages or starts one name: {listing(every.values())}. Keep them distinct."
        )
    # The user may have begun by renaming these columns by hand, but their order must be the fit's.
    columns = list(getattr(fates, "columns", ()))
    moved = [name for name, old in zip(columns, lineages, strict=False) if name in lineages and name != old]
    if len(columns) != len(lineages) or moved:
        raise InputError(
            f"obsm['{key}_fates'] has the lineages {listing(columns)}, and the fit has {listing(lineages)}. "
            "Put its columns back as they were, or fit the cells again."
        )
    rename_lineages(adata, key, every, given)

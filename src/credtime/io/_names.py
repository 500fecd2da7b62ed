"""What a name in a table stands for: a gene, a cell, or something known about one."""

import re

# Ids, and the stems of large or much studied families. A few hundredths of any gene list match, and no usual cell name.
_GENE = re.compile(
    r"""ens[a-z]*[gt]\d{6}|(fbgn|wbgene|at\dg|loc|linc)\d{5}|gene[\W_]?\d|mt-[a-z]|\d+(_[a-z])?_at$|ilmn_\d|.*\drik$
    |c\d+orf\d|(actb|gapdh|b2m|malat1|vim|nanog|myog|myc|mpo|kit|gcg|sst|alb|hb[abg]\d?|top2a|mki67)$
    |(m?rp[ls]|slc|znf|zfp|tmem|ccdc|fam|col|krt|cd|cd[chk]|cdkn|ccn[a-e]|il|ccl|ccr|cxc[lr]|ifit?|irf|stat|tnf[a-z]*
    |sox|gata|pax|klf|tbx|fox[a-p]|hox[a-d]|pou|nkx|lhx|wnt|fgfr?|bmp|my[hlo]|mef|id|ins|atp|cox|nduf[a-v]|eif|psm[a-e]
    |rab|kif|tub[ab]|hsp[a-e]|s100[a-z]|itg[ab]|cyp|ddx|usp|rnf|trim|gpr|kcn[a-q]|mcm|cenp|igf|nlp|flp|unc)
    -?\d{1,3}([a-z]{1,2}\d{0,2})?$""",
    re.VERBOSE,
)
_JOINED = re.compile(r"__|\|")  # a symbol with its chromosome or its id, as in 'Actb__chr5' and 'ACTB|60'
_CELL = re.compile(r"[acgt]{12}|^(cell|sample|gsm|srr|err)[\W_]?\d")

# Headings are matched in lower case, without punctuation.
_ABOUT_GENES = re.compile(
    r"""(gene|transcript|exon|exonic|effective|eff|feature|tx)?(length|width|len)(bp|kb)?|(gene|tx|chrom)?(start|end|stop)
    (position|pos|bp)?|chr|chrom|chromosome(name)?|strand|(percent|pct)?gc(content|percent|pct)?|(entrez|ncbi|hgnc)
    (gene)?(id)?|geneid|basemean|aveexpr|log2?(fc|foldchange)|pvalue|padj|fdr|ncells""",
    re.VERBOSE,
)
_ABOUT_CELLS = re.compile(
    r"""(capture|collection|true|pseudo|dptpseudo)?time(point)?s?(h|hr|hours?|days?|min)?|hours?|days?|weeks?|hpf|dpf|age
    |stage|batch|plate|donor|patient|replicate|sample|(sample|donor|batch|patient|cell)(id|type)|condition|treatment
    |dose|group|label|sex|genotype|phase|(seurat)?clusters?|leiden|louvain|origident|sizefactors?|lib(rary)?size
    |(cell)?viability
    |n(umis?|genes?|counts?|features?|reads)(rna|bycounts)?|total(counts|umis?|reads|features)|(s|g2m)score
    |(percent|pct)(counts)?(mt|mito|ribo)|(umap|tsne)[12]|(n|)(unmapped|multimapping|nofeature|ambiguous)
    |toolowaqual|notaligned|alignmentnotunique""",  # the last are STAR's and HTSeq's tallies of lost reads
    re.VERBOSE,
)
# Words of any other heading that measures the cell, such as 'doublet_score' or 'Viability (%)'.
_OF_A_CELL = re.compile(
    r"""viab\w+|scores?|percent\w*|%|frac(tion)?|ratio|prob(ability)?|quality|qc|depth|size|area|volume|diameter|weight
    |doublets?|complexity|entropy|purity|confluenc[ey]|concentration|temperature|passage|well|lane|bmi|mapped|reads""",
    re.VERBOSE,
)
_WORD = re.compile(r"[A-Za-z]+\d[A-Za-z\d]*|[A-Z]?[a-z]+|[A-Z]+|%")  # C1QC is one word, and doubletScore two
_PUNCTUATION = re.compile(r"[\W_]")


def gene_likeness(name: str) -> int:
    """1 for what looks like a gene, -1 for what looks like a cell, and otherwise 0."""
    parts = _JOINED.split(name.casefold())
    return any(map(_GENE.match, parts)) - bool(_CELL.search(name.casefold()))


def describes_genes(heading: str) -> bool:
    return bool(_ABOUT_GENES.fullmatch(_PUNCTUATION.sub("", heading.casefold())))


def describes_cells(heading: str) -> bool:
    return bool(_ABOUT_CELLS.fullmatch(_PUNCTUATION.sub("", heading.casefold())))


def measures_cells(heading: str) -> bool:
    """Less sure than `describes_cells`: the features themselves may be named so, as 'CD3_area' is."""
    words = [word.casefold() for word in _WORD.findall(heading)]
    return any(map(_OF_A_CELL.fullmatch, words)) and not any(map(_GENE.match, words))

from ._lists import read_gene_sets as read_gene_sets
from ._lists import read_markers as read_markers
from ._read import read as read
from ._write import write_table as write_table

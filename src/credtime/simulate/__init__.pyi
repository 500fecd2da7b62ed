from ._counts import counts as counts
from ._factors import mfa as mfa
from ._interactions import cgplvm as cgplvm
from ._interactions import phenopath as phenopath
from ._interactions import survival as survival
from ._markers import markers as markers
from ._screen import screen as screen

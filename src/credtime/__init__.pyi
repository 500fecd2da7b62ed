from . import datasets as datasets
from . import io as io
from . import pl as pl
from . import report as report
from . import simulate as simulate
from . import tl as tl
from .errors import FitWarning as FitWarning
from .errors import InputError as InputError
from .fit import Diagnostics as Diagnostics
from .fit import Fit as Fit
from .io import read as read

__version__: str

"""The package's names, for editors and type checkers. `__init__.py` loads each when it is first used."""

from .apis.making import convert as convert
from .apis.making import test as test
from .apis.making import train as train
from .apis.resources import config as config
from .apis.resources import download as download
from .layers.model import PART as PART
from .utils.errors import PartError as PartError
from .workbench.apis.classifier import Classifier as Classifier
from .workbench.apis.demo import demo as demo
from .workbench.apis.fitting import check as check
from .workbench.apis.fitting import fit as fit
from .workbench.apis.pages import compare as compare
from .workbench.apis.pages import explain as explain
from .workbench.apis.pages import guide as guide
from .workbench.apis.pages import report as report
from .workbench.apis.prediction import embed as embed
from .workbench.apis.prediction import find_parts as find_parts
from .workbench.apis.prediction import predict as predict
from .workbench.apis.shipping import export as export
from .workbench.apis.shipping import load_model as load_model
from .workbench.apis.shipping import serve as serve

__version__: str

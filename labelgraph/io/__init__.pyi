from .dataset import Dataset as Dataset
from .description import Description as Description
from .description import describe as describe
from .read import read_chunks as read_chunks
from .read import read_dataset as read_dataset
from .sources import DataFileError as DataFileError

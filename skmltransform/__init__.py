"""Apache Beam's MLTransform for scikit-learn, without TensorFlow."""

from skmltransform.adapters.records import Records
from skmltransform.artifact.retired_classes import register_retired_classes
from skmltransform.columnar.column import Column, Kind
from skmltransform.compose import MLTransform
from skmltransform.errors import ArtifactError, ExportError, InputError
from skmltransform.estimator.column_transform import ColumnTransform, JointTransform, learned_value
from skmltransform.ir.builder import GraphBuilder
from skmltransform.ir.protocol import Role
from skmltransform.ir.step_builder import StepBuilder
from skmltransform.ops.arithmetic import Arithmetic
from skmltransform.ops.base import Op, Rows
from skmltransform.predictor import Predictor
from skmltransform.schema.spec import Spec
from skmltransform.transforms.auto import AutoEncode
from skmltransform.transforms.buckets import ApplyBuckets, ApplyBucketsWithInterpolation, Bucketize
from skmltransform.transforms.characters import CharNGrams
from skmltransform.transforms.cleaning import NormalizeText, ToNumber
from skmltransform.transforms.cross import Cross
from skmltransform.transforms.dates import DateParts
from skmltransform.transforms.derive import Derive
from skmltransform.transforms.embeddings import SentenceTransformerEmbeddings
from skmltransform.transforms.gaussian import ScaleToGaussian
from skmltransform.transforms.lists import DeduplicateTensorPerRow, Pad, Pool
from skmltransform.transforms.missing import FillMissing
from skmltransform.transforms.scaling import MinMax, ScaleTo01, ZScore
from skmltransform.transforms.selection import Drop, Flatten, Keep
from skmltransform.transforms.target import TargetEncode
from skmltransform.transforms.text import BagOfWords, HashStrings, NGrams, Tokenize
from skmltransform.transforms.tfidf import TFIDF
from skmltransform.transforms.vocabulary import Vocabulary

__version__ = "0.2.0"


# Beam's names
ComputeAndApplyVocabulary = Vocabulary
ScaleByMinMax = MinMax
ScaleToZScore = ZScore

register_retired_classes()

__all__ = [
    "ApplyBuckets",
    "ApplyBucketsWithInterpolation",
    "Arithmetic",
    "ArtifactError",
    "AutoEncode",
    "BagOfWords",
    "Bucketize",
    "CharNGrams",
    "Column",
    "ColumnTransform",
    "ComputeAndApplyVocabulary",
    "Cross",
    "DateParts",
    "DeduplicateTensorPerRow",
    "Derive",
    "Drop",
    "ExportError",
    "FillMissing",
    "Flatten",
    "GraphBuilder",
    "HashStrings",
    "InputError",
    "JointTransform",
    "Keep",
    "Kind",
    "MLTransform",
    "MinMax",
    "NGrams",
    "NormalizeText",
    "Op",
    "Pad",
    "Pool",
    "Predictor",
    "Records",
    "Role",
    "Rows",
    "ScaleByMinMax",
    "ScaleTo01",
    "ScaleToGaussian",
    "ScaleToZScore",
    "SentenceTransformerEmbeddings",
    "Spec",
    "StepBuilder",
    "TFIDF",
    "TargetEncode",
    "ToNumber",
    "Tokenize",
    "Vocabulary",
    "ZScore",
    "learned_value",
]

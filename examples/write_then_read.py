"""Write mode, then read mode, on the data of the six examples in Beam's documentation."""

import tempfile

from skmltransform import MinMax, MLTransform, ScaleTo01, Vocabulary, ZScore

FEATURES = ["int_feature_1", "int_feature_2"]
TRAIN = {"int_feature_1": [11, 34, 5, 12, 32, 63], "int_feature_2": [-10, -33, -63, -38, -65, -21]}
TEST = {"int_feature_1": [29, -5, 5, 29, 20, 70], "int_feature_2": [-20, -11, -44, -12, -53, -8]}
SENTENCES = [{"x": ["I", "love", "Beam"]}, {"x": ["Beam", "is", "awesome"]}]
WORDS = [{"x": word} for sentence in SENTENCES for word in sentence["x"]]
NUMBERS = [{"x": [1, 5, 3]}, {"x": [4, 2, 8]}]

EXAMPLES = {
    "scale_to_01": (ScaleTo01(FEATURES), TRAIN, TEST),
    "scale_to_z_score": (ZScore(FEATURES), TRAIN, TEST),
    "scale_by_min_max": (MinMax(FEATURES, min_value=1, max_value=10), TRAIN, TEST),
    "scale_to_01_lists": (ScaleTo01(["x"]), NUMBERS, NUMBERS),
    "vocabulary_lists": (Vocabulary(["x"]), SENTENCES, SENTENCES),
    "vocabulary_scalars": (Vocabulary(["x"]), WORDS, WORDS),
}


def write_then_read(transform, train, test):
    with tempfile.TemporaryDirectory() as artifact_directory:
        writer = MLTransform(write_artifact_location=artifact_directory).with_transform(transform)
        write_output = writer.fit_transform(train)
        return write_output, MLTransform(read_artifact_location=artifact_directory).transform(test)


if __name__ == "__main__":
    for name, example in EXAMPLES.items():
        write_output, read_output = write_then_read(*example)
        print(f"== {name}\nwrite mode: {write_output}\nread mode: {read_output}\n")

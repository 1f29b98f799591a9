"""Several models, and mirror images, as one teacher."""

import numpy as np

from octfluid.methods.model import STRIDE, Prediction, load_model
from octfluid.methods.net import NetMethod
from octfluid.methods.pipeline import run_method


class Ensemble:
    """Stands in for a Model, and averages the log-odds of its members."""

    name, sha256, finds_ped = "ensemble", None, True

    def __init__(self, paths, mirrored=True):
        self.models, self.mirrored = [load_model(path) for path in paths], mirrored

    def predict(self, grey):
        answers = [model.predict(grey) for model in self.models]
        if self.mirrored:
            answers += [_predict_mirrored(model, grey) for model in self.models]
        return Prediction(*(np.mean(each, axis=0) for each in zip(*answers, strict=True)))

    def segment(self, scan):
        return run_method(NetMethod(self), scan, threads=1)


def _predict_mirrored(model, grey):
    """Padded first, so that the half-resolution pixels fall where the plain answer's do."""
    columns = grey.shape[1]
    *maps, magnification = model.predict(np.pad(grey, ((0, 0), (0, -columns % STRIDE)))[:, ::-1])
    fluid, *halves = (values[..., ::-1] for values in maps)
    halves = [values[..., : (columns + 1) // 2] for values in halves]
    return Prediction(fluid[:, :columns], *halves, magnification)

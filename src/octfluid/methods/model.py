"""A model file: an ONNX graph with a format version, and the input that it takes."""

import hashlib
import os
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np

from octfluid.core.errors import OctfluidError
from octfluid.neutrosophic.transform import to_neutrosophic

MODEL_FORMAT = "1"
SHIPPED_MODEL = Path(__file__).with_name("weights.onnx")
STRIDE = 32
GPU_PROVIDERS = ("CUDAExecutionProvider", "ROCMExecutionProvider", "DmlExecutionProvider")


class Prediction(NamedTuple):
    """Logits at half resolution, in the order of the graph's outputs."""

    fluid: np.ndarray  # truth against falsity
    subretinal: np.ndarray  # SRF against IRF
    detachment: np.ndarray  # PED against all else
    doubt: np.ndarray  # that the verdict on fluid is wrong
    regions: np.ndarray  # vitreous against retina, and retina against choroid
    magnification: np.ndarray


def network_input(grey: np.ndarray, neutrosophic: bool = True) -> np.ndarray:
    """T, I and F of a B-scan whose vitreous is 0 and whose brightest layers are 1.

    Fixed ranges stand in for the minimum and maximum, so a crop has the values of the whole.
    """
    if not neutrosophic:
        return np.stack([np.clip((grey + 0.2) / 1.5, 0, 1)] * 3)
    return np.stack(to_neutrosophic(grey, 3, mean_range=(-0.2, 1.3), deviation_range=(0.0, 0.4)))


def model_hash(path: Path) -> str:
    return hashlib.sha256(_read(path)).hexdigest()


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise OctfluidError(f"cannot read the model {path}: {error.strerror}") from None


def import_onnxruntime() -> ModuleType:
    """Its official builds report usage to their maker unless told otherwise before they load."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    runtime = import_module("onnxruntime")
    runtime.disable_telemetry_events()  # in case the caller had loaded it already
    return runtime


class Model:
    def __init__(self, content: bytes) -> None:
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        # B-scans run side by side instead: that is faster, and thread count changes no result.
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False
        options.log_severity_level = 3
        installed = onnxruntime.get_available_providers()
        providers = [name for name in GPU_PROVIDERS if name in installed]
        try:
            self._session = onnxruntime.InferenceSession(
                content, options, providers=[*providers, "CPUExecutionProvider"]
            )
        except Exception:
            raise OctfluidError("the model is not an ONNX file from `octfluid train`") from None
        facts = self._session.get_modelmeta().custom_metadata_map
        if facts.get("octfluid_format") != MODEL_FORMAT:
            raise OctfluidError(
                f"the model's format is {facts.get('octfluid_format', 'not stated')}; this "
                f"version reads format {MODEL_FORMAT}, as `octfluid train` writes it"
            )
        self.name = facts["name"]
        self.finds_ped = facts["finds_ped"] == "true"
        self.neutrosophic = facts["input"] == "neutrosophic"
        self.sha256 = hashlib.sha256(content).hexdigest()

    def predict(self, grey: np.ndarray) -> Prediction:
        rows, columns = grey.shape
        padded = np.pad(grey, ((0, -rows % STRIDE), (0, -columns % STRIDE)))
        *maps, magnification = self._session.run(
            None, {"sets": network_input(padded, self.neutrosophic)[None]}
        )
        fluid, subretinal, detachment, doubt, regions = (
            values[0, ..., : (rows + 1) // 2, : (columns + 1) // 2] for values in maps
        )
        return Prediction(fluid, subretinal, detachment, doubt, regions, magnification[0])


def load_model(path: Path | str | None = None) -> Model:
    return _cached_model(_read(Path(path or SHIPPED_MODEL)))


@lru_cache(maxsize=2)
def _cached_model(content: bytes) -> Model:
    return Model(content)

import numpy as np
import pytest
import torch
import writers
from conftest import run
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import octfluid
from octfluid import OctfluidError
from octfluid.api import correct_result
from octfluid.methods.model import SHIPPED_MODEL, load_model
from octfluid.phantom import Disease, make_phantom
from octfluid.report.compare_page import compare_results
from octfluid.training import loop
from octfluid.training.augment import random_crop
from octfluid.training.dataset import load_dataset
from octfluid.training.examples import (
    ANY_CLASS,
    ANY_REGION,
    DRY,
    FLUID,
    IRF,
    RETINA,
    SRF,
    make_example,
)
from octfluid.training.export import export_model, import_network
from octfluid.training.loss import partial_label_loss
from octfluid.training.network import Heads, NeutrosophicNet
from octfluid.training.user_model import split_patients


@pytest.fixture(scope="module")
def example(wet):
    return make_example(wet.scan.pixels[0], [np.array([DRY, IRF, SRF], np.uint8)[wet.labels[0]]])


def gradient_of(bits):
    logits = torch.zeros(1, 4, 4, 4, requires_grad=True)
    heads = Heads(logits, torch.zeros(1, 3, 4, 4), torch.zeros(1, 4, 4), torch.zeros(1))
    target = torch.full((1, 4, 4), bits | ANY_REGION, dtype=torch.uint8)
    partial_label_loss(heads, target, torch.tensor([np.nan])).backward()
    return logits.grad[0, :, 0, 0].numpy()


def test_the_loss_asks_only_for_what_was_graded():
    np.testing.assert_allclose(gradient_of(ANY_CLASS), 0, atol=1e-7)
    tissue, intraretinal, subretinal, _ = gradient_of(FLUID)
    assert intraretinal == subretinal < 0 < tissue
    assert gradient_of(SRF)[2] < 0 < gradient_of(SRF)[1]


@given(seed=st.integers(0, 1000))
def test_labels_stay_on_their_fluid_in_every_crop(seed, example):
    grey, target, _ = random_crop(example, (192, 256), np.random.default_rng(seed), lesion_share=1)
    assert np.isfinite(grey).all()
    assert (target & ANY_CLASS).all()
    half, fluid = grey[::2, ::2], target & DRY == 0
    if fluid.sum() > 200:
        assert np.median(half[fluid]) < np.median(half[(target & ANY_REGION == RETINA) & ~fluid])


def test_a_model_survives_the_round_trip_through_pytorch(wet, tmp_path):
    export_model(import_network(SHIPPED_MODEL), tmp_path / "m.onnx", name="m", finds_ped=False)
    shipped, again = (
        octfluid.segment(wet.scan, model=path) for path in (None, tmp_path / "m.onnx")
    )
    assert np.array_equal(shipped.doubt, again.doubt)

    octfluid.segment_study(writers.npy(tmp_path, wet.scan.pixels), tmp_path / "a")
    octfluid.segment_study(tmp_path / "v.npy", tmp_path / "b", model=tmp_path / "m.onnx")
    (course,), _ = compare_results([tmp_path / "a/v", tmp_path / "b/v"], tmp_path / "c")
    assert course.changes[1][0].reason == "the model differs"


def test_training_learns_and_resumes_exactly(example, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_STEPS", 6)

    def train(name, stop_at=None):
        losses = []

        def on_step(step, loss):
            if step == stop_at:
                raise KeyboardInterrupt
            losses.append(loss)

        torch.manual_seed(0)
        pools, schedule = [loop.Pool([[example]], 1)], loop.Schedule(24, batch=2)
        return loop.fit(NeutrosophicNet(), pools, schedule, tmp_path / name, on_step), losses

    whole, losses = train("whole")
    assert np.mean(losses[-8:]) < 0.8 * np.mean(losses[:8])
    with pytest.raises(KeyboardInterrupt):
        train("broken", stop_at=20)
    resumed, rest = train("broken")
    assert len(rest) == 6
    for ours, theirs in zip(
        whole.state_dict().values(), resumed.state_dict().values(), strict=True
    ):
        torch.testing.assert_close(ours, theirs)


@given(st.sets(st.text(max_size=4), min_size=1, max_size=9), st.floats(0, 0.9))
def test_no_patient_is_on_both_sides(patients, share):
    trained, held_out = split_patients(list(patients), share, 0)
    assert trained
    assert sorted(trained + held_out) == sorted(patients)


def test_the_command_fine_tunes_on_retouch_with_ped(tmp_path):
    for seed in range(3):
        phantom = make_phantom((2, 320, 384), Disease(detachment=150), seed=seed)
        writers.mhd(tmp_path / f"set/T{seed}", phantom.scan.pixels, phantom.scan.spacing.steps)
        writers.itk(
            tmp_path / f"set/T{seed}", phantom.labels, phantom.scan.spacing.steps, "reference.mhd"
        )
    output = run("train", tmp_path / "set", "-o", tmp_path / "m.onnx", "--steps", 2)
    assert "6 graded B-scans of 3 patients" in output
    assert load_model(tmp_path / "m.onnx").finds_ped
    assert not load_model().finds_ped
    result = octfluid.segment(phantom.scan, model=tmp_path / "m.onnx")
    assert (result.labels[phantom.labels == 3] == 3).mean() > 0.5
    assert octfluid.measure(result).nl["ped"].value > 0
    assert not result.fluid[result.labels == 3].any()
    assert "exists" in run("train", tmp_path / "set", "-o", tmp_path / "m.onnx", code=2)


def test_data_sets_by_patient_with_faults_named(wet, tmp_path):
    for folder, image in (
        ("scans", wet.scan.pixels[0]),
        ("masks", (wet.labels[0] > 0) * np.uint8(255)),
    ):
        (tmp_path / folder).mkdir()
        for name in ("A_1", "A_2", "B_1"):
            Image.fromarray(image).save(tmp_path / folder / f"{name}.png")
    dataset = load_dataset([tmp_path / "scans"], [tmp_path / "masks"])
    assert {name: len(bscans) for name, bscans in dataset.patients.items()} == {"A": 2, "B": 1}
    assert set(np.unique(dataset.examples("B")[0].targets[0] & ANY_CLASS)) == {DRY, FLUID}
    (tmp_path / "masks/B_1.png").unlink()
    with pytest.raises(OctfluidError, match="B_1 has no mask"):
        load_dataset([tmp_path / "scans"], [tmp_path / "masks"])

    octfluid.segment_study(tmp_path / "scans/B_1.png", tmp_path / "out")
    correct_result(tmp_path / "out/B_1", None)
    assert list(load_dataset([tmp_path / "out"], []).patients) == ["B"]


def test_duke_files_train_on_their_graded_bscans_only(phantom, tmp_path):
    marks = phantom.labels.astype(float)
    marks[::2] = np.nan
    writers.mat(tmp_path, phantom.scan.pixels, manualFluid1=marks, manualFluid2=marks)
    dataset = load_dataset([tmp_path], [])
    assert [len(bscan.gradings) for bscan in dataset.patients["v"]] == [2, 2, 2]
    assert not dataset.typed

import hashlib
import zipfile

import numpy as np
import onnx
import pytest

from gap_edge.bundle import wire
from gap_edge.bundle.reader import Bundle
from gap_edge.errors import BundleError
from tests.support import rewrite_bundle


def point_outside(in_attribute):
    def edit(manifest, members):
        member = manifest["graphs"]["infer"]["member"]
        model = onnx.load_from_string(members[member])
        tensor = onnx.TensorProto(name="secret", data_type=onnx.TensorProto.UINT8, dims=[4])
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="notes.txt")
        if in_attribute:
            model.graph.node.append(onnx.helper.make_node("Constant", [], ["x"], value=tensor))
        else:
            model.graph.initializer.append(tensor)
        members[member] = model.SerializeToString()

    return edit


HUGE = {"dtype": "float32", "shape": [2**20, 2**20]}
REFUSALS = {
    "newer format": (lambda m, _: m.update(format=2, graphs=7), "newer gap-edge"),
    "unknown feature": (lambda m, _: m.update(requires=["teleport"]), "teleport"),
    "member above": (lambda _, files: files.update({"../x": b""}), "points outside"),
    "absolute member": (lambda _, files: files.update({"/x": b""}), "points outside"),
    "external weight": (point_outside(False), "another file"),
    "external constant": (point_outside(True), "another file"),
    "huge zeros": (lambda m, _: m["tensors"].update(huge=HUGE), "more than 2 GB"),
    "wrong size": (lambda m, _: m["tensors"]["head.weight"].update(shape=[3]), "size of its"),
    "missing graph": (lambda m, _: m["graphs"].pop("infer"), "lacks the graph 'infer'"),
    "origin alone": (lambda m, _: m.update(origin="a" * 64), "only one of an origin"),
    "fleet alone": (lambda m, _: m.update(requires=["fleet"]), "only one of an origin"),
    "odd origin": (lambda m, _: m.update(requires=["fleet"], origin="A" * 64), "not a SHA-256"),
    "unknown contribution": (
        lambda m, _: m["methods"]["auto"].update(contributes=["nothing"]),
        "lacks the tensor 'nothing'",
    ),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_an_unsafe_or_unknown_bundle_is_refused_with_the_cause(digits, tmp_path, case):
    edit, cause = REFUSALS[case]
    with pytest.raises(BundleError, match=cause):
        Bundle(rewrite_bundle(digits / "model.gap", tmp_path / "bad.gap", edit))


def test_a_fleets_bundle_keeps_the_identity_of_the_exported_one(digits, tmp_path):
    origin = hashlib.sha256((digits / "model.gap").read_bytes()).hexdigest()
    pooled = rewrite_bundle(
        digits / "model.gap",
        tmp_path / "fleet.gap",
        lambda manifest, _: manifest.update(requires=["fleet"], origin=origin),
    )
    with Bundle(digits / "model.gap") as exported, Bundle(pooled) as fleet:
        assert exported.sha256 == exported.file_sha256 == fleet.sha256 == origin
        assert fleet.file_sha256 == hashlib.sha256(pooled.read_bytes()).hexdigest()


def test_a_changed_member_fails_its_checksum(digits, tmp_path):
    with zipfile.ZipFile(digits / "model.gap") as good, zipfile.ZipFile(tmp_path / "b", "w") as bad:
        for name in good.namelist():
            content = good.read(name)
            bad.writestr(name, content[::-1] if name.startswith("tensors/") else content)
    with pytest.raises(BundleError, match="checksum"):
        Bundle(tmp_path / "b")


def test_a_zip_bomb_is_refused_before_it_is_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.gap", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.json", b" " * 17 * 1024**2)
    with pytest.raises(BundleError, match="more than 16 MB"):
        Bundle(tmp_path / "bomb.gap")


def test_a_bundle_holds_only_graphs_and_tensors_and_no_path_of_the_exporting_machine(digits):
    with zipfile.ZipFile(digits / "model.gap") as archive:
        kinds = {name.split("/")[0] for name in archive.namelist()}
        content = b"".join(map(archive.read, archive.namelist()))
        assert b".py" not in archive.read("manifest.json")
    assert kinds == {"manifest.json", "graphs", "tensors"}
    assert b"site-packages" not in content
    assert str(digits).encode() not in content


def test_graphs_use_standard_ops_and_no_random_one(digits):
    with Bundle(digits / "model.gap") as bundle:
        for name in bundle.manifest.graphs:
            model = onnx.load_from_string(b"".join(bundle.graph(name)))
            onnx.checker.check_model(model)
            assert model.ir_version <= 10
            assert [(each.domain, each.version) for each in model.opset_import] == [("", 21)]
            ops = {node.op_type for node in model.graph.node}
            assert not {op for op in ops if op.startswith(("Random", "Bernoulli", "Dropout"))}


@pytest.mark.parametrize("dtype", wire.DATA_TYPES)
@pytest.mark.parametrize("shape", [(), (3,), (200, 2)])
def test_an_appended_weight_is_what_onnx_reads(dtype, shape):
    values = np.random.default_rng(0).uniform(0, 3, shape).astype(dtype)
    content = b"".join(wire.initializer("größe", values)) + wire.metadata({"ключ": "值"})
    model = onnx.load_from_string(content)
    (tensor,) = model.graph.initializer
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(tensor), values, strict=True)
    assert wire.read_initializers(memoryview(content)) == {"größe": values.tobytes()}
    assert wire.read_metadata(memoryview(content)) == {"ключ": "值"}

"""What users' programs and stored files rely on. A change here breaks them."""

import inspect
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from toys import bare

import surgery
from surgery.cli.main import surgery as commands
from surgery.graph.record import read_record, without_switches, write_switches

HERE = Path(__file__).parent


def public_api():
    """Each name with its parameters or its attributes, and each command's options."""

    def parameters(function):
        every = inspect.signature(function).parameters.values()
        plain = (
            own.replace(
                annotation=own.empty,
                default="..."
                if callable(own.default) and own.default is not own.empty
                else own.default,
            )
            for own in every
        )
        return str(inspect.Signature(list(plain))).replace("'...'", "...")

    for name in surgery.__all__:
        own = getattr(surgery, name)
        if inspect.isclass(own) and not issubclass(own, Exception):
            members = {*dir(own), *getattr(own, "__dataclass_fields__", ())}
            yield f"class {name}: {' '.join(sorted(n for n in members if n[0] != '_'))}"
        else:
            yield f"{name}{parameters(own) if inspect.isfunction(own) else ''}"
    for name, command in sorted(commands.commands.items()):
        options = sorted(word for own in command.params for word in own.opts if word[0] == "-")
        yield f"surgery {name} {' '.join(options)}"


def test_the_public_api_is_as_pinned():
    assert list(public_api()) == (HERE / "public_api.txt").read_text().splitlines()


def test_type_checkers_see_the_same_names():
    lines = Path(surgery.__file__).read_text().splitlines()
    assert (
        sorted(own.split()[-1] for own in lines if own.startswith("    from surgery."))
        == surgery.__all__
    )


@pytest.mark.parametrize("name", ["neurons", "text", "image"])
def test_a_file_of_format_1_opens_whole(name, tmp_path):
    model = surgery.load(HERE / f"format1/{name}.onnx")
    assert '"format": 1,' in model.metadata["surgery"]
    rewritten = write_switches(without_switches(model), read_record(model))
    assert rewritten.proto.graph == model.proto.graph
    assert len(bare(surgery.strip(model, tmp_path / "plain.onnx")).get_outputs()) == 1


def test_those_files_still_read_samples_and_switch(tmp_path):
    (table := tmp_path / "t.csv").write_text("d,c,b,a,text,image\n0,0,-1.5,-1.5,bad a b,i.png\n")
    Image.new("RGB", (9, 9), "blue").save(tmp_path / "i.png")
    for name, concept, classes in (
        ("neurons", "Left", ["right", "both"]),
        ("text", "Good", ["0", "1"]),
        ("image", "Red", ["0", "1"]),
    ):
        model = surgery.load(HERE / f"format1/{name}.onnx")
        samples = surgery.read_samples(model, table)
        results = [surgery.run(model, samples, own) for own in ({}, {concept: True})]
        assert [next(own.rows())[1] for own in results] == classes
        assert name != "neurons" or np.round([own.sees["Left"][0] for own in results]).tolist() == [
            0,
            1,
        ]

"""Export a Hugging Face model to a folder that `surgery` can read. Needs the `bench` extra.

    python models/export_hub.py distilbert/distilgpt2 exported/distilgpt2 --exporter dynamo

The folder gets model.onnx, config.json, and the tokenizer or the preprocessing.
"""

from pathlib import Path

import click
import torch
import transformers


class Logits(torch.nn.Module):
    """Takes its inputs in order and returns one tensor, which both exporters can handle."""

    def __init__(self, model: transformers.PreTrainedModel, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True))).logits


@click.command()
@click.argument("name")
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--exporter", type=click.Choice(["dynamo", "torchscript"]), default="dynamo")
def main(name: str, folder: Path, exporter: str) -> None:
    config = transformers.AutoConfig.from_pretrained(name)
    config.use_cache = False
    model = getattr(transformers, config.architectures[0]).from_pretrained(name, config=config)
    config.save_pretrained(folder)
    if model.main_input_name == "pixel_values":
        transformers.AutoImageProcessor.from_pretrained(name).save_pretrained(folder)
        side = getattr(config, "image_size", 224)
        example, free = {"pixel_values": torch.zeros(2, 3, side, side)}, {0: "batch"}
    else:
        transformers.AutoTokenizer.from_pretrained(name).save_pretrained(folder)
        # The example has padding, or tracing could drop the mask.
        mask = torch.tensor([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]])
        example, free = {"input_ids": 100 * mask, "attention_mask": mask}, {0: "batch", 1: "length"}
        if getattr(config, "type_vocab_size", 1) > 1:  # they tell the two texts of a pair apart
            example["token_type_ids"] = torch.zeros_like(mask)

    if exporter == "dynamo":
        shapes = {"dynamic_shapes": {"inputs": (free,) * len(example)}}
    else:
        answer = free if "LMHead" in config.architectures[0] else {0: "batch"}
        shapes = {"dynamic_axes": dict.fromkeys(example, free) | {"logits": answer}}
    torch.onnx.export(
        Logits(model, list(example)).eval(),
        tuple(example.values()),
        folder / "model.onnx",
        input_names=list(example),
        output_names=["logits"],
        opset_version=18,
        dynamo=exporter == "dynamo",
        **shapes,
    )


if __name__ == "__main__":
    main()

"""FedAvg in the manner of Flower's PyTorch quickstart: a DataLoader, and a model per message.

It is spared two of the quickstart's costs: clients do not evaluate, and their pictures come
from ready arrays.
"""

import json
import time
from pathlib import Path

import numpy as np
import torch
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

client_app = ClientApp()
server_app = ServerApp()


class Pictures(Dataset):
    def __init__(self, path: Path, folder: Path) -> None:
        with np.load(path) as data:
            self.images, self.labels = data["x"], data["y"]
        scaling = transforms.Normalize(*np.load(folder / "scaling.npy").tolist())
        self.transform = transforms.Compose([transforms.ToTensor(), scaling])

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.transform(Image.fromarray(self.images[index].squeeze())), self.labels[index]


def new_model(folder: Path) -> torch.nn.Module:
    return torch.load(folder / "model.pickle", weights_only=False)  # the benchmark's own file


@client_app.train()
def train(message: Message, context: Context) -> Message:
    config, node = context.run_config, context.node_config
    folder, device = Path(config["folder"]), config["device"]
    pictures = Pictures(node.get("data") or folder / f"{node['partition-id']}.npz", folder)
    model = new_model(folder)
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    model.to(device).train()
    rate = 0.01 * 0.97 ** (message.content["config"]["server-round"] - 1)
    optimiser, total = torch.optim.SGD(model.parameters(), rate, momentum=0.9), 0.0
    for _ in range(config["local-epochs"]):
        for images, labels in DataLoader(pictures, batch_size=64, shuffle=True):
            optimiser.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
            loss.backward()
            optimiser.step()
            total += loss.item()
    metrics = MetricRecord({"loss": total, "num-examples": len(pictures)})
    content = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics})
    return Message(content, reply_to=message)


@server_app.main()
def serve(grid: Grid, context: Context) -> None:
    config, folder = context.run_config, Path(context.run_config["folder"])
    model, test, history = new_model(folder).eval(), Pictures(folder / "test.npz", folder), []

    def evaluate(round: int, arrays: ArrayRecord) -> None:
        if round and round % config["evaluate-every"] == 0:
            model.load_state_dict(arrays.to_torch_state_dict())
            with torch.no_grad():
                right = sum((model(x).argmax(1) == y).sum() for x, y in DataLoader(test, 128))
            history.append({"time": time.time(), "accuracy": float(right / len(test))})

    strategy = FedAvg(
        fraction_train=config["winners"] / config["nodes"],
        fraction_evaluate=0,
        min_train_nodes=config["winners"],
        min_available_nodes=config["nodes"],
    )
    strategy.start(grid, ArrayRecord(model.state_dict()), config["rounds"], evaluate_fn=evaluate)
    (folder / "history.json").write_text(json.dumps(history))

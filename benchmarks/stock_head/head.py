"""Flower's own FedAvg and FedAdam, training a linear head on ready vectors."""

import json
import time
from pathlib import Path

import numpy as np
import torch
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAdam, FedAvg
from torch.utils.data import DataLoader, TensorDataset

NODES, WINNERS, EPOCHS = 40, 8, 3

client_app = ClientApp()
server_app = ServerApp()


def read(context: Context, name: object) -> tuple[torch.Tensor, torch.Tensor]:
    with np.load(Path(context.run_config["folder"], f"{name}.npz")) as data:
        return torch.from_numpy(data["x"]), torch.from_numpy(data["y"])


def head_of(arrays: ArrayRecord) -> torch.nn.Module:
    state = arrays.to_torch_state_dict()
    model = torch.nn.Linear(*reversed(state["weight"].shape))
    model.load_state_dict(state)
    return model


@client_app.train()
def train(message: Message, context: Context) -> Message:
    samples = TensorDataset(*read(context, context.node_config["partition-id"]))
    model, config = head_of(message.content["arrays"]), message.content["config"]
    rate = config["rate"] * 0.97 ** (config["server-round"] - 1)
    optimiser = torch.optim.SGD(model.parameters(), rate, momentum=0.9)
    for _ in range(EPOCHS):
        for inputs, labels in DataLoader(samples, batch_size=64, shuffle=True):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(inputs), labels).backward()
            optimiser.step()
    metrics = MetricRecord({"num-examples": len(samples)})
    content = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics})
    return Message(content, reply_to=message)


@server_app.main()
def serve(grid: Grid, context: Context) -> None:
    config, (inputs, labels), histories = context.run_config, read(context, "test"), []
    classes = int(labels.max()) + 1
    zeros = {"weight": torch.zeros(classes, inputs.shape[1]), "bias": torch.zeros(classes)}

    def evaluate(round: int, arrays: ArrayRecord) -> None:
        if round:
            right = head_of(arrays)(inputs).argmax(1) == labels
            histories[-1].append((time.time(), float(right.float().mean())))

    for rate, eta in json.loads(config["trials"]):
        histories.append([])
        sampling = {"fraction_train": WINNERS / NODES, "min_train_nodes": WINNERS}
        sampling |= {"fraction_evaluate": 0, "min_available_nodes": NODES}
        strategy = FedAdam(**sampling, eta=eta, eta_l=rate) if eta else FedAvg(**sampling)
        told = {"train_config": ConfigRecord({"rate": rate}), "evaluate_fn": evaluate}
        strategy.start(grid, ArrayRecord(zeros), config["rounds"], **told)
    Path(config["folder"], "histories.json").write_text(json.dumps(histories))

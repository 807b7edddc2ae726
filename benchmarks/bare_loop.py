"""The limit: the same training steps on all cores, and nothing else.

python bare_loop.py FOLDER JOBS EPOCHS WORKERS DEVICE
"""

import multiprocessing
import sys

import numpy as np
import torch
from torch.optim.sgd import sgd


def work(folder: str, jobs: int, epochs: int, device: str) -> None:
    torch.set_num_threads(1)
    model = torch.load(f"{folder}/model.pickle", weights_only=False)
    model = model.to(device, memory_format=torch.channels_last).train()
    with np.load(f"{folder}/0.npz") as data:
        mean, scale = np.load(f"{folder}/scaling.npy")
        x = torch.tensor((data["x"] / 255 - mean) / scale).float().permute(0, 3, 1, 2).to(device)
        y = torch.tensor(data["y"]).to(device)
    parameters = list(model.parameters())
    velocities = [torch.zeros_like(each) for each in parameters]
    fixed = {"weight_decay": 0, "dampening": 0, "nesterov": False, "maximize": False}
    for _ in range(jobs * epochs):
        for rows in torch.randperm(len(y), device=device).split(64):
            loss = torch.nn.functional.cross_entropy(model(x[rows]), y[rows])
            slopes = list(torch.autograd.grad(loss, parameters))
            with torch.no_grad():
                sgd(parameters, slopes, velocities, foreach=True, lr=0.01, momentum=0.9, **fixed)
    loss.item()


if __name__ == "__main__":
    folder, jobs, epochs, workers, device = sys.argv[1:]
    share = (folder, int(jobs) // int(workers), int(epochs), device)
    with multiprocessing.get_context("fork").Pool(int(workers)) as pool:
        pool.starmap(work, [share] * int(workers))

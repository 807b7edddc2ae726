"""The median (Yin et al., 2018), as Flower's FedMedian takes it, of winners drawn at random."""

from strategies.aggregators import Median
from strategies.policies.baselines.fedavg import FedAvg


class FedMedian(FedAvg):
    aggregator = Median()

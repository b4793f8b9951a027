"""XGBoost's and scikit-learn's trees as ONNX's tree ensemble."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from churnwatch.training.methods.graph import Graph


class Tree(NamedTuple):
    """Arrays with one entry a node. A row goes left when its value is at most the threshold."""

    left: NDArray[Any]  # -1 at a leaf
    right: NDArray[Any]
    feature: NDArray[Any]
    threshold: NDArray[np.float32]
    missing_left: NDArray[Any]
    value: NDArray[Any]


def boosted_trees(booster: Any) -> list[Tree]:
    trees = []
    for tree in msgspec.json.decode(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]:
        conditions = np.array(tree["split_conditions"], np.float32)
        # XGBoost goes left strictly below its threshold, and keeps a leaf's value in the same field.
        below = np.nextafter(conditions, np.float32(-np.inf))
        left, right, feature = (np.array(tree[key]) for key in ("left_children", "right_children", "split_indices"))
        trees.append(Tree(left, right, feature, below, np.array(tree["default_left"]), conditions))
    return trees


def probability_trees(estimators: Sequence[Any]) -> list[Tree]:
    """Trees whose sum is the mean churn probability of these scikit-learn classifiers."""
    trees = []
    for tree in (estimator.tree_ for estimator in estimators):
        # The thresholds are doubles, and rounding one up would send the float just above it to the wrong side.
        nearest = tree.threshold.astype(np.float32)
        threshold = np.where(nearest > tree.threshold, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        value = tree.value[:, 0, 1] / len(estimators)
        trees.append(
            Tree(tree.children_left, tree.children_right, tree.feature, threshold, tree.missing_go_to_left, value)
        )
    return trees


def write_trees(graph: Graph, rows: str, trees: Sequence[Tree]) -> str:
    """The sum of the trees' values, as a column of doubles."""
    nodes = Tree(*(np.concatenate(part) for part in zip(*trees, strict=True)))
    tree_ids = np.repeat(np.arange(len(trees)), [len(tree.left) for tree in trees])
    node_ids = np.concatenate([np.arange(len(tree.left)) for tree in trees])
    leaf = nodes.left < 0
    total = graph.op(
        "TreeEnsembleRegressor",
        rows,
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=tree_ids.tolist(),
        nodes_nodeids=node_ids.tolist(),
        nodes_modes=np.where(leaf, b"LEAF", b"BRANCH_LEQ").tolist(),
        nodes_featureids=np.where(leaf, 0, nodes.feature).tolist(),
        nodes_values=np.where(leaf, 0.0, nodes.threshold).tolist(),
        nodes_truenodeids=np.where(leaf, 0, nodes.left).tolist(),
        nodes_falsenodeids=np.where(leaf, 0, nodes.right).tolist(),
        nodes_missing_value_tracks_true=np.where(leaf, 0, nodes.missing_left).tolist(),
        target_treeids=tree_ids[leaf].tolist(),
        target_nodeids=node_ids[leaf].tolist(),
        target_ids=[0] * int(leaf.sum()),
        target_weights=nodes.value[leaf].tolist(),
    )
    return graph.double(total)

"""Fits one model of imbalanced-ensemble. That needs an older scikit-learn, so this runs in its own environment."""

import sys
from pathlib import Path

import imbens.ensemble
import numpy as np
from sklearn.impute import SimpleImputer

if __name__ == "__main__":
    name, folder = sys.argv[1:]
    arrays = np.load(Path(folder, "rows.npz"))
    imputer = SimpleImputer().fit(arrays["training"])
    model = getattr(imbens.ensemble, f"{name}Classifier")(n_estimators=100, random_state=0)
    if "learning_rate" in model.get_params():
        model.set_params(learning_rate=0.1)  # at the default of 1, AdaCost's weights become NaN on 50:1 data
    model.fit(imputer.transform(arrays["training"]), arrays["labels"])
    np.save(Path(folder, "scores.npy"), model.predict_proba(imputer.transform(arrays["test"]))[:, 1])

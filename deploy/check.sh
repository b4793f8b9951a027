#!/usr/bin/env bash
# Validate the deployment files without a Docker engine or a cluster. docs/deploy.md lists the programs it needs.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

compose=(docker compose)
command -v docker-compose >/dev/null && compose=(docker-compose)
"${compose[@]}" --profile monitoring config --quiet

hadolint deploy/Dockerfile
shellcheck deploy/*.sh .ci/run

kustomize build deploy/kubernetes >"$scratch/manifests.yaml"
kubernetes-validate --strict "$scratch/manifests.yaml"

promtool check config deploy/prometheus/prometheus.yml
promtool test rules deploy/prometheus/rules_test.yml

# promtool parses queries only as rules.
python3 - >"$scratch/dashboard.yml" <<'PYTHON'
import json

panels = json.load(open("deploy/grafana/dashboard.json"))["panels"]
queries = [target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]]
rules = [{"record": f"query_{number}", "expr": query} for number, query in enumerate(queries)]
print(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
PYTHON
promtool check rules "$scratch/dashboard.yml"

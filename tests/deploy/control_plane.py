"""A real etcd, API server and controller manager on loopback. There is no node, so pods stay pending."""

import asyncio
import secrets
import shutil
import subprocess
from contextlib import asynccontextmanager

import yaml

from tests.deploy.manifests import PATH, run
from tests.support.guarded import free_addresses
from tests.support.waiting import until


@asynccontextmanager
async def control_plane(folder):
    """Gives `kubectl(*arguments, stdin=)`, which fails on any warning."""
    folder.mkdir()
    client, peer, api = (int(each.rpartition(":")[2]) for each in free_addresses(3))
    token, config = secrets.token_hex(16), folder / "kubeconfig"
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    run("openssl", "genpkey", "-quiet", "-algorithm", "RSA", "-out", folder / "accounts.key")
    cluster = {"server": f"https://127.0.0.1:{api}", "certificate-authority": "apiserver.crt"}
    settings = {
        "clusters": [{"name": "check", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [
            {"name": "check", "context": {"cluster": "check", "user": "admin", "namespace": "evalfacts"}}
        ],
        "current-context": "check",
    }
    config.write_text(yaml.safe_dump(settings))
    processes = []

    def start(program, flags):
        with (folder / f"{program}.log").open("w") as log:
            command = [shutil.which(program, path=PATH), *flags.split()]
            processes.append(subprocess.Popen(command, cwd=folder, stdout=log, stderr=log))

    def kubectl(*arguments, stdin=None):
        options = (f"--kubeconfig={config}", f"--cache-dir={folder}/cache", "--warnings-as-errors")
        return run("kubectl", *options, *arguments, stdin=stdin)

    async def is_ready():
        assert all(each.poll() is None for each in processes), f"a server stopped: see the logs in {folder}"
        await asyncio.sleep(0.5)
        try:
            return (folder / "apiserver.crt").exists() and kubectl("get", "--raw=/readyz")
        except AssertionError:
            return False

    try:
        store = f"http://127.0.0.1:{client}"
        start(
            "etcd",
            f"--listen-client-urls={store} --advertise-client-urls={store}"
            f" --listen-peer-urls=http://127.0.0.1:{peer}",
        )
        # With --allow-privileged, it is Pod Security that has to refuse such a pod.
        start(
            "kube-apiserver",
            f"--etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1"
            f" --secure-port={api} --cert-dir=. --token-auth-file=tokens.csv --authorization-mode=RBAC"
            " --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key"
            " --service-account-issuer=https://localhost --service-cluster-ip-range=10.96.0.0/16"
            " --endpoint-reconciler-type=none --allow-privileged",
        )
        await until(is_ready, 120)
        start("kube-controller-manager", "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false")
        yield kubectl
    finally:
        for process in processes:
            process.kill()
            process.wait()

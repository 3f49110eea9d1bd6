import subprocess
import sys

LAZY_MODULES = {
    "io.writers.concatenation",
    "io.storage.globs",
    "io.storage.temporary_files",
    "io.formats.databases",
}


def test_local_file_run_skips_lazy_modules(spec, files, tmp_path):
    files({"a.csv": "x\n1\n500\n"})
    statement = f"assert main([{spec(input='a.csv')!r}, '--quiet']) == 0"
    program = (
        f"import sys; from outlier_pipeline.cli.main import main; {statement}; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    names = {name.removeprefix("outlier_pipeline.") for name in loaded.split()}
    assert "io.storage.local" in names
    assert not names & {*LAZY_MODULES, "isal"}

import re

from cnp.boards.export import verilog_files
from cnp.boards.targets import load_target
from cnp.sim.build import cached_core_verilog
from cnp.sim.verilate import run_verilator


def test_the_folder_is_complete_and_is_what_we_simulate(tmp_path):
    target = load_target()
    files = verilog_files(target)
    assert b"ISC License" in files["LICENSE.picorv32"]
    assert files["cnp_core.v"].decode() == cached_core_verilog(target.machine)  # made in another process
    assert not re.search(rb"^\s*`include|\$readmem|\.py\b", files["cnp_core.v"], re.MULTILINE)
    verilog = files["cnp_core.v"].decode()
    modules = re.findall(r"^module (\S+?) ?[#(]", verilog, re.MULTILINE)
    assert all(re.fullmatch(r"cnp_[a-z0-9_]+", name) for name in modules)
    assert modules.count("cnp_convolver") == 1 and "cnp_convolver convolver_3 (" in verilog
    assert re.findall(r"^ *(?:input|output|wire|reg) .*\$.*", verilog, re.MULTILINE) == []  # made-up names
    (tmp_path / "cnp_core.v").write_bytes(files["cnp_core.v"])
    run_verilator(["--lint-only", "-Wno-fatal", "--top-module", "cnp_core", "cnp_core.v"], tmp_path)

"""Plays seeded, random histories on one job: `python tests/jobfolder/histories.py COUNT [FIRST_SEED]`.

The stages are stand-ins of a few bytes. The cache, the publishing and the guard are the real ones. Each command runs
in a fork, which a kill ends at one of its changes to the disk, with no chance to clean up.
"""

import json
import os
import random
import shutil
import sys
import tempfile
import traceback
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from plenoprop import Refusal, Settings
from plenoprop.jobfolder import derived, files, stages
from plenoprop.jobfolder.cache import StageCache, open_stage
from plenoprop.jobfolder.folder import JobFolder
from plenoprop.jobfolder.origin import Origin
from plenoprop.jobfolder.outputs import Outputs
from plenoprop.jobfolder.publishing import portable_report, publish_refusal, publishing
from plenoprop.jobfolder.result import as_facts
from plenoprop.jobfolder.storage import digest, key_of
from plenoprop.pipeline.runner import Stages

STEPS = 24
DONE = 0
FAULT = 1
REFUSED = 2
KILLED = 9
CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "shutil.copyfile")
MINE = b"the user's "


def unheard(event):
    pass


def photos_in(capture):
    return {file.name: digest(file) for file in sorted(capture.iterdir())}


def stand_in_masks(folder, photos):
    names = [f"{name}.{found[:8]}.png" for name, found in photos.items()]

    def fill(scratch):
        for name in names:
            (scratch / name).write_text(f"{name} among {names}")

    made = derived.completed(folder.cache / files.MASKS / derived.set_name(names), fill, names)
    retouched = derived.retouched(made.parent, made)
    return {name: digest(retouched.get(name, made / name)) for name in names}


def stand_in_job(goal, capture, out, settings):
    """Each stage's result names the one that it was made from, and the prop names them all."""
    folder = JobFolder(out)
    photos = photos_in(capture)
    inputs = [capture, *map(Path, settings.paths.values())]
    runner = Stages(StageCache(folder), unheard)
    report = {"goal": goal, "capture": str(capture), "settings": asdict(settings), "rejected_photos": {}}
    report |= as_facts([])

    def run(stage, *given, parent=None):
        facts = {"parent": parent}
        return runner.begin(stage).run([parent, *given], lambda meter: ({"value": np.zeros(1)}, facts))

    with folder.claim([capture]):
        run("photos", photos)
        masks = stand_in_masks(folder, photos)
        solve_key = run("poses", photos, masks).key
        if goal != "poses":
            run("segment", parent=solve_key)
            run("field", settings.quality, parent=solve_key)
        if settings.region:
            refused = portable_report(report | {"verdict": "refused", "reason": f"{capture} is bad"}, out, inputs)
            publish_refusal(folder, refused, lambda path: path.write_text(refused["reason"]))
            raise Refusal("The region is empty.")
        if goal == "reconstruct":
            run("surface", parent=runner.token("field"))
            run("detail", parent=runner.token("surface"))
            run("material", parent=runner.token("detail"))
            run("asset", settings.triangles, parent=runner.token("material"))
        report |= {"stages": runner.facts(), "solve_key": solve_key, "masks": masks, "photos": key_of(photos)}
        with publishing(folder, goal, folder.covering(goal, report)) as publication:
            contents = {files.CAMERAS: solve_key}
            if goal == "reconstruct":
                contents[files.PROP] = prop_of(report)
                contents |= {f"export/prop.{kind}": kind + prop_of(report) for kind in settings.extra_formats}
            for name, text in contents.items():
                (publication.staging / name).parent.mkdir(exist_ok=True)
                (publication.staging / name).write_text(text)
            origin = Origin.of(out, capture, [], photos)
            publication.finish(report, origin, inputs, runner.files(), unheard, write_page)


def write_page(path, report):
    path.write_text(report["solve_key"])


def prop_of(report):
    tokens = [report["stages"][stage]["token"] for stage in ("field", "surface", "detail", "material", "asset")]
    return json.dumps([tokens, report["settings"]["size"], report["solve_key"]])


def stand_in_render(job, target, ledger, picture):
    result = JobFolder(job).result()
    outputs = Outputs(result.origin.inputs(job) if result else [], ledger, unheard)
    with outputs, outputs.writing(target) as file:
        file.write_bytes(picture)


def forked(command, changes_left):
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (DONE, REFUSED, KILLED), "the command failed"
        return status

    def count(event, arguments):
        nonlocal changes_left
        if event in CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            changes_left -= 1
            if changes_left == 0:
                os._exit(KILLED)

    try:
        sys.addaudithook(count)
        command()
        os._exit(DONE)
    except Refusal:
        os._exit(REFUSED)
    except BaseException:
        traceback.print_exc()
        os._exit(FAULT)


class History:
    def __init__(self, seed, root, tally):
        self.chance = random.Random(seed)
        self.root = root
        self.tally = tally
        self.capture = root / "photos"
        self.job = root / "jobs" / "out"
        self.settings = Settings()
        self.log = []
        self.users_bytes = set()
        self.retouched = {}  # digests, by the mask's name
        self.props = [None]  # what the last finished prop may have been made from
        self.fields_deleted = False
        self.last_done = None  # the inputs and revisions of a job that nothing has disturbed since
        self.capture.mkdir()
        stages.KINDS.update({name: stages.StageKind(1, 2, "value") for name in stages.KINDS})
        for _ in range(3):
            self.add_photo()

    def new_bytes(self):
        return MINE + self.chance.randbytes(8).hex().encode()

    def add_photo(self):
        (self.capture / f"{self.chance.randrange(6)}.jpg").write_bytes(self.chance.randbytes(8))

    def remove_photo(self):
        if len(photos := sorted(self.capture.iterdir())) > 1:
            self.chance.choice(photos).unlink()

    def change_settings(self):
        choices = {"quality": ["draft", "high"], "size": [0.0, 0.3, 2.0], "triangles": [100, 200]}
        choices |= {"formats": ["", "obj", "obj,png"], "region": ["", "", "0,0,0,1,1,1"]}
        choices["retopology"] = ["", "export/prop.obj", "prop.glb"]
        name = self.chance.choice(sorted(choices))
        self.settings = replace(self.settings, **{name: self.chance.choice(choices[name])})

    def visible_files(self):
        names = files.names_in(self.job) if self.job.exists() else []
        return [name for name in names if "/." not in f"/{name}" and name != files.JOB]

    def edit_output(self):
        if not JobFolder(self.job).stored_record():
            return
        names = [name for name in self.visible_files() if not name.startswith(files.STAGES)]
        self.overwrite(self.job / self.chance.choice([*names, "export/prop.png", "export/prop.obj", "notes.txt"]))

    def overwrite(self, file):
        file.parent.mkdir(exist_ok=True)
        self.users_bytes.discard(file.read_bytes() if file.exists() else None)
        file.write_bytes(content := self.new_bytes())
        self.users_bytes.add(content)

    def retouch_mask(self):
        masks = [self.job / name for name in self.visible_files() if files.is_derived(name)]
        if masks := [mask for mask in masks if mask.name not in self.retouched]:
            self.overwrite(mask := self.chance.choice(masks))
            self.retouched[mask.name] = digest(mask)

    def delete_made_files(self):
        stored = [self.job / name for name in self.visible_files() if name.startswith(f"{files.STAGES}/")]
        for file in stored:
            if self.chance.random() < 0.3 and not file.read_bytes().startswith(MINE):
                file.unlink()
                self.fields_deleted |= file.name == "field.npz"
                self.last_done = None

    def new_version(self):
        stage = self.chance.choice(stages.STAGE_NAMES)
        stages.KINDS[stage] = replace(stages.KINDS[stage], revision=stages.KINDS[stage].revision + 1)

    def move_job(self):
        """By copying, as a zip does, which keeps no times."""
        target = self.root.joinpath(*["deeper"] * self.chance.randrange(3), f"out{len(self.log)}")
        if self.job.exists():
            shutil.copytree(self.job, target, copy_function=shutil.copyfile)
            shutil.rmtree(self.job)
            self.job = target

    def move_capture(self):
        self.capture = self.capture.rename(self.root / f"photos{len(self.log)}")

    def call(self, command, most_changes):
        status = forked(command, self.chance.randrange(1, most_changes) if self.chance.random() < 0.45 else -1)
        self.tally[{DONE: "commands done", REFUSED: "refused", KILLED: "killed"}[status]] += 1
        self.tally["killed after the commit"] += "journal" in JobFolder(self.job).stored_record() and status == KILLED
        self.log[-1] += f" -> {status}"
        return status

    def run_job(self):
        goal = self.chance.choice(["poses", "train", "reconstruct", "reconstruct"])
        mesh = self.job / self.settings.retopology
        settings = replace(self.settings, retopology=str(mesh) if mesh.is_file() else "")
        supplied = mesh.read_bytes() if settings.retopology else None
        photos = photos_in(self.capture)
        self.log[-1] += f" {goal}"
        status = self.call(lambda: stand_in_job(goal, self.capture, self.job, settings), 60)
        assert photos_in(self.capture) == photos
        assert status != DONE or not supplied or supplied in self.all_bytes() or goal != "reconstruct"
        asked = key_of(photos), settings.quality, settings.size, settings.triangles
        if goal == "reconstruct" and status != REFUSED:
            self.props = [asked] if status == DONE else [*self.props, asked]
            self.fields_deleted &= status != DONE
        if goal == "reconstruct" and status == DONE:
            self.check_reuse(asked)
        else:
            self.last_done = None

    def check_reuse(self, asked):
        report = JobFolder(self.job).result().report
        revisions = stages.revisions()
        assert all(self.retouched.get(name, used) == used for name, used in report["masks"].items())
        if self.last_done and self.last_done[:2] == (asked, report["masks"]):
            for stage, facts in report["stages"].items():
                renewed = revisions[stage] != self.last_done[2][stage]
                assert facts["reused"] != renewed, stage
                self.tally["stages renewed by a version"] += renewed
                if renewed:
                    break
        self.last_done = asked, report["masks"], revisions

    def render(self):
        """At a photo, at the job's own files, or at a file of its own, which the user may have painted on."""
        targets = [self.root / "turn.mp4", self.job / "prop.glb", self.job / "stages" / "field.npz"]
        if not JobFolder(self.job).stored_record():
            return
        if self.chance.random() < 0.3:
            self.overwrite(targets[0])
        photos = photos_in(self.capture)
        picture = self.chance.randbytes(8)
        result = self.opened_copy()
        if result and result.origin.find_capture(self.job) == self.capture:
            targets.append(self.capture / min(photos))
        target = self.chance.choice(targets)
        status = self.call(lambda: stand_in_render(self.job, target, self.root / ".ledger", picture), 12)
        assert status == KILLED or (status == DONE) == (target == targets[0])
        assert photos_in(self.capture) == photos

    def all_bytes(self):
        return {file.read_bytes() for file in self.root.rglob("*") if file.is_file() and ".copy" not in file.parts}

    def opened_copy(self):
        """Opening finishes a killed job's commit, so the job itself is left for the next step to find as it is."""
        shutil.rmtree(copy := self.root / ".copy", ignore_errors=True)
        return JobFolder(shutil.copytree(self.job, copy)).result() if self.job.exists() else None

    def check(self):
        assert self.users_bytes <= self.all_bytes(), "a user's file is gone"
        assert_files_agree(self.job)
        result = self.opened_copy()
        if not result or result.goal != "reconstruct":
            assert None in self.props, "the finished prop is gone"
            return
        report = result.report
        facts = result.report["stages"]
        made_from = report["photos"], *(report["settings"][name] for name in ("quality", "size", "triangles"))
        assert made_from in self.props, "the prop is not the last finished one"
        self.props = [made_from]
        assert all((result.path / name).is_file() for name in report["files"])
        assert_files_agree(result.path, report)
        parents = [
            report["solve_key"],
            *(facts[stage]["token"] for stage in ("field", "surface", "detail", "material")),
        ]
        assert [facts[stage]["parent"] for stage in ("field", "surface", "detail", "material", "asset")] == parents, (
            "the report is mixed"
        )
        field = open_stage(result, "field")
        assert field.facts["token"] == facts["field"]["token"] if field else self.fields_deleted
        self.tally["props checked"] += 1

    def play(self):
        steps = {self.run_job: 10, self.edit_output: 4, self.change_settings: 4, self.retouch_mask: 1, self.render: 2}
        steps |= dict.fromkeys([self.add_photo, self.remove_photo, self.new_version, self.move_job], 1)
        steps |= dict.fromkeys([self.move_capture, self.delete_made_files], 0.5)
        for step in self.chance.choices(list(steps), list(steps.values()), k=STEPS):
            self.log.append(step.__name__)
            step()
            self.check()
            for name in (files.JOB, files.REPORT, files.PAGE, files.REFUSAL):
                assert not (self.job / name).exists() or bytes(self.root) not in (self.job / name).read_bytes()
        self.tally["user's files kept"] += len(self.users_bytes)


def assert_files_agree(folder, report=None):
    """As they lie, with the report that lies beside them, if there is one. The user's edits are the user's affair."""
    file = folder / files.REPORT
    if file.exists() and not file.read_bytes().startswith(MINE):
        written = json.loads(file.read_bytes())
        assert report in (None, written)
        report = written
    if report and files.PROP in report.get("files", []):
        wanted = {files.PROP: prop_of(report), files.CAMERAS: report["solve_key"], files.PAGE: report["solve_key"]}
        for name, text in wanted.items():
            content = (folder / name).read_bytes()
            assert content == text.encode() or content.startswith(MINE), f"{name} and the report disagree"


def main(count, first=0):
    tally = Counter()
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as root:
            history = History(seed, Path(root).resolve(), tally)
            try:
                history.play()
            except BaseException:
                print(f"Seed {seed}:", *history.log, sep="\n  ", file=sys.stderr)
                raise
    print(json.dumps(tally, indent=1))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

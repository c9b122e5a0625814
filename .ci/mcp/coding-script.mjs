// The calls of a coding session. They repeat as a real agent's do.

/** Each step has a tool and its arguments, and may say that it `fails` or what it `shows`. */
export function script(repo) {
  const step = (tool, args, expected) => ({ tool, args, ...expected });
  const git = (verb, args, expected) => step(`git_${verb}`, { repo_path: repo, ...args }, expected);
  const save = (path, content, expected) => step("write_file", { path, content }, expected);
  const read = (path, shows) => step("read_text_file", { path }, { shows });
  const add = git("add", { files: ["."] });
  const commit = (expected) => git("commit", { message: "Work in progress" }, expected);
  const checkout = (branch) => git("checkout", { branch_name: branch }, { shows: branch });
  const list = (shows) => step("list_directory", { path: repo }, { shows });
  const todo = { name: "todo", entityType: "task", observations: ["open"] };
  const notes = `${repo}/notes.txt`;

  const feature = (name) => {
    const [folder, code] = [`${repo}/${name}`, `${repo}/${name}/sum.py`];
    const source = "assert 1 + 1 == 3\n";
    const test = (shows) => step("run_tests", { path: code }, { shows });
    return [
      git("status"),
      git("create_branch", { branch_name: name }),
      checkout(name),
      checkout("main"),
      checkout(name),
      list(),
      list(),
      // A save fails for want of its folder, and is made again.
      save(code, source, { fails: true }),
      step("create_directory", { path: folder }),
      save(code, source),
      list(name),
      test("1 failed"),
      step("edit_file", { path: code, edits: [{ oldText: "== 3", newText: "== 2" }] }),
      test("1 passed"),
      // So is a commit, for want of anything staged.
      commit({ fails: true }),
      add,
      git("diff_staged", {}, { shows: "== 2" }),
      commit(),
      save(notes, "A\n"),
      save(notes, "B\n"),
      read(notes, "B"),
      save(notes, "A\n"),
      read(notes, "A"),
      add,
      git("reset"),
      add,
      commit(),
      step("move_file", { source: notes, destination: `${folder}/notes.txt` }),
      step("move_file", { source: `${folder}/notes.txt`, destination: notes }),
      step("move_file", { source: notes, destination: `${folder}/notes.txt` }),
      add,
      commit(),
      step("read_text_file", { path: notes }, { fails: true }),
      step("create_entities", { entities: [todo] }),
      step("delete_entities", { entityNames: ["todo"] }),
      step("create_entities", { entities: [todo] }, { shows: "todo" }),
      step("add_observations", { observations: [{ entityName: "todo", contents: [`did ${name}`] }] }),
      step("read_graph", {}, { shows: `did ${name}` }),
      git("log", { max_count: 3 }),
      git("status", {}, { shows: "nothing to commit" }),
    ];
  };
  return ["parser", "lexer", "printer", "linker", "loader"].flatMap(feature);
}

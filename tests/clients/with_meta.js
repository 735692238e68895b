// postgres-meta, which runs the SQL of Studio's editor. It connects by the PG* variables.
import assert from "node:assert/strict";
import { PostgresMeta } from "@supabase/postgres-meta";

const meta = new PostgresMeta({ max: 1 });
const insert = (title) => `insert into todos (title) values ('${title}');`;

const { error } = await meta.query(
  `begin;\n${insert("lost")}\ndrop table realtime.subscription;\ncommit;`,
);
console.log(error.code);
assert.match(error.formattedError, /LINE 3: drop table realtime.subscription;\n {19}\^/);
assert.match(error.formattedError, /DETAIL: +realtime-guard/);
await meta.query("rollback");

const table = await meta.tables.retrieve({ schema: "realtime", name: "subscription" });
console.log((await meta.tables.update(table.data.id, { name: "renamed" })).error.code);
await meta.query("rollback");

// The privilege routes give their table by OID, inside a DO block.
async function changePrivileges(schema, name) {
  const { id } = (await meta.tables.retrieve({ schema, name })).data;
  const onTable = [{ relation_id: id, grantee: "anon", privilege_type: "DELETE" }];
  const onColumn = [{ column_id: `${id}.2`, grantee: "anon", privilege_type: "UPDATE" }];
  return [
    await meta.tablePrivileges.revoke(onTable),
    await meta.tablePrivileges.grant(onTable),
    await meta.columnPrivileges.revoke(onColumn),
    await meta.columnPrivileges.grant(onColumn),
  ];
}

for (const { error } of await changePrivileges("realtime", "messages")) {
  assert.equal(error?.message, "permission denied for schema realtime");
}
for (const { error } of await changePrivileges("public", "todos")) {
  assert.equal(error, null);
}
const granted = await meta.query(
  "select attacl::text from pg_attribute where attrelid = 'todos'::regclass and attnum = 2",
);
assert.match(granted.data[0].attacl, /anon=w/);

async function renameAndDrop(name) {
  const { id } = (await meta.schemas.retrieve({ name })).data;
  const renamed = await meta.schemas.update(id, { name: "renamed" });
  await meta.query("rollback");
  return [renamed, await meta.schemas.remove(id, { cascade: true })];
}

for (const { error } of await renameAndDrop("realtime")) {
  assert.equal(error?.message, "permission denied for schema realtime");
}
await meta.schemas.create({ name: "drafts" });
for (const { error } of await renameAndDrop("drafts")) {
  assert.equal(error, null);
}

const policy = { schema: "realtime", table: "messages", name: "listen", definition: "true" };
assert.equal((await meta.policies.create(policy)).error, null);
await meta.query(insert("kept").repeat(2));
await meta.end();

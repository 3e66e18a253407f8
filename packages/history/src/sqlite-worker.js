// One SQLite connection. Its calls block, so it has a thread of its own.
import { parentPort, workerData } from 'node:worker_threads';
import Database from 'libsql';

/** How long a statement waits for another process's write. */
const BUSY_TIMEOUT_MS = 20_000;

let db;

function open() {
  const opened = new Database(workerData.file, { timeout: BUSY_TIMEOUT_MS });
  for (const pragma of workerData.pragmas) opened.exec(`pragma ${pragma}`);
  return opened;
}

function execute({ sql, parameters }) {
  db ??= open();
  // After some errors, such as a full disk, SQLite has rolled back by itself.
  if (sql === 'rollback' && !db.inTransaction) return { rows: [] };
  const statement = db.prepare(sql);
  if (statement.reader) return { rows: statement.all(parameters) };
  // With lists as its parameters, it is run once for each.
  let changes = 0;
  for (const list of Array.isArray(parameters[0]) ? parameters : [parameters]) changes += statement.run(list).changes;
  return { rows: [], numAffectedRows: BigInt(changes) };
}

parentPort.on('message', (query) => {
  if (query === 'close') {
    db?.close();
    return parentPort.close();
  }
  try {
    parentPort.postMessage({ result: execute(query) });
  } catch (error) {
    parentPort.postMessage({ error: error.message });
  }
});

// A real PostgreSQL and a real nginx on loopback, each in a scratch folder. `make servers` installs them.
import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chmodSync, chownSync, existsSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { createServer } from "node:net";
import { homedir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { ROOT, Scratch, until } from "./scratch.js";

const INSTALLED = process.env.MM_TEST_SERVERS ?? join(homedir(), ".cache/mini-me/servers");
const DEBIAN_POSTGRES = "/usr/lib/postgresql";
/** PostgreSQL will not run as root. */
const NOBODY = 65534;

/** The real path of a server's program, if it is installed. */
export function findProgram(name) {
  const versions = existsSync(DEBIAN_POSTGRES) ? readdirSync(DEBIAN_POSTGRES) : [];
  const folders = [
    ...process.env.PATH.split(delimiter),
    ...versions.map((version) => join(DEBIAN_POSTGRES, version, "bin")),
    "/usr/sbin",
    ...["postgresql/bin", "nginx/sbin", "nginx/usr/sbin"].map((folder) => join(INSTALLED, folder)),
  ];
  const found = folders.map((folder) => join(folder, name)).find(existsSync);
  return found && realpathSync(found);
}

/** Options for a test that needs these programs. Without one it is skipped, but fails in CI. */
export function needs(...names) {
  const missing = names.find((name) => !findProgram(name));
  if (missing && process.env.CI === "true") throw new Error(`${missing} is missing; run make servers`);
  return { skip: missing !== undefined && `${missing} is missing; run make servers` };
}

/** Writes `ca.pem`, and `cert.pem` with `key.pem` for 127.0.0.1. Returns the path of the first. */
export function makeCertificates(folder) {
  const request = (words) => {
    const common = "req -config none.cnf -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    execFileSync("openssl", `${common} ${words}`.split(" "), { cwd: folder.dir, stdio: "pipe" });
  };
  folder.write({ "none.cnf": "[req]\ndistinguished_name = name\n[name]\n" });
  request("-keyout ca.key -out ca.pem -subj /CN=test-ca -addext basicConstraints=critical,CA:TRUE");
  request(
    "-keyout key.pem -out cert.pem -subj /CN=test -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1",
  );
  return folder.path("ca.pem");
}

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** Starts a server and waits for it to log `ready`. Resolves to a function that ends it with `signal`. */
async function launch(program, args, { ready, signal, ...options }) {
  const child = spawn(program, args, { ...options, stdio: ["ignore", "ignore", "pipe"] });
  let log = "";
  child.stderr.setEncoding("utf8").on("data", (text) => (log += text));
  const exited = once(child, "exit");
  const end = () => {
    child.kill(signal);
    return exited;
  };
  await until(() => ready.test(log) || child.exitCode !== null).catch(end);
  if (!ready.test(log)) throw new Error(`${program} did not start: ${log}`);
  return end;
}

/** A cluster that takes a password over TCP, with or without TLS. Call `remove` after the tests. */
export async function startPostgres() {
  const folder = new Scratch();
  const [port, password] = [await freePort(), randomUUID()];
  const ca = makeCertificates(folder);
  folder.write({ password });
  chmodSync(folder.path("key.pem"), 0o600);
  const user = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  const owned = [
    dirname(folder.dir),
    folder.dir,
    ...readdirSync(folder.dir).map((name) => folder.path(name)),
  ];
  if (user.uid) owned.forEach((path) => chownSync(path, NOBODY, NOBODY));

  const program = (name) => join(dirname(findProgram("initdb")), name);
  const options = { ...user, cwd: folder.dir, env: { PATH: process.env.PATH, PGPASSWORD: password } };
  const run = (name, args) =>
    execFileSync(program(name), args, { ...options, encoding: "utf8", stdio: "pipe" });
  run("initdb", "-D data -U mm -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync".split(" "));
  const settings = Object.entries({
    port,
    listen_addresses: "127.0.0.1",
    unix_socket_directories: "",
    fsync: "off",
    ssl: "on",
    ssl_cert_file: folder.path("cert.pem"),
    ssl_key_file: folder.path("key.pem"),
  }).map(([name, value]) => `--${name}=${value}`);

  let end;
  const postgres = {
    ca,
    password,
    async start() {
      const how = { ...options, ready: /ready to accept connections/, signal: "SIGQUIT" };
      end ??= await launch(program("postgres"), ["-D", "data", ...settings], how);
    },
    /** Stops it without a checkpoint, as a crash would. */
    async crash() {
      await end?.();
      end = undefined;
    },
    /** Resolves to the `url` of an empty database, and `sql`, which returns a statement's rows as text. */
    newDatabase() {
      const name = `db_${randomUUID().slice(0, 8)}`;
      const psql = (database, statement) =>
        run("psql", ["-XAtq", "-h", "127.0.0.1", "-p", port, "-U", "mm", "-d", database, "-c", statement]);
      psql("postgres", `CREATE DATABASE ${name}`);
      const url = `postgres://mm:${password}@127.0.0.1:${port}/${name}`;
      return { url, sql: (statement) => psql(name, statement).trim() };
    },
    remove: () => folder.remove(),
  };
  folder.defer(postgres.crash);
  await postgres.start();
  return postgres;
}

/** Puts nginx in front of two servers, configured as docs/remote.md shows. Resolves to `{url, ca}`. */
export async function startProxy(folder, [first, second = first]) {
  const [port, ca] = [await freePort(), makeCertificates(folder)];
  const [, shown] = /^```nginx\n(.*?)^```/ms.exec(readFileSync(join(ROOT, "docs/remote.md"), "utf8"));
  const site = shown
    .replace("10.0.0.1:8700", new URL(first.url).host)
    .replace("10.0.0.2:8700", new URL(second.url).host)
    .replace("listen 443", `listen 127.0.0.1:${port}`)
    .replaceAll("/etc/mm", folder.dir);
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
    (kind) => `${kind}_temp_path tmp;`,
  );
  // Under root, nginx looks up its default user and group, which a system need not have.
  const user = process.getuid() === 0 ? `user root ${execFileSync("id", ["-gn"])};` : "";
  folder.write({
    "nginx.conf": `${user} daemon off; master_process off; pid nginx.pid; error_log stderr notice;
      events { worker_connections 1000; }
      http { access_log off; ${temporary.join(" ")} ${site} }`,
  });
  const args = ["-p", folder.dir, "-c", "nginx.conf", "-e", "stderr"];
  folder.defer(await launch(findProgram("nginx"), args, { ready: /getrlimit|OS: /, signal: "SIGKILL" }));
  return { url: `wss://127.0.0.1:${port}/acp`, ca };
}

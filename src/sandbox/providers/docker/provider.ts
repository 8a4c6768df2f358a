import { text } from "node:stream/consumers";
import type { Container, ContainerCreateOptions } from "dockerode";
import { SkillhostError } from "../../../errors/skillhost-error.ts";
import { unlessAborted } from "../../../waiting/unless-aborted.ts";
import { describeStandardSet, supportFiles } from "../../environment/standard-set.ts";
import { fixedFolder, keyOf } from "../../folder-cache.ts";
import type { Bytes, Provider, ProviderOptions, Sandbox, SandboxOwner } from "../../provider.ts";
import { MB, SUPPORT } from "../../provider.ts";
import { attachSupervisor, RELAY, type Supervised, supervisorCommand } from "../container/container-sandbox.ts";
import { describeSandbox } from "../describe.ts";
import { USER_ID } from "../remote/image.ts";
import { indexMounts, READ_RECORD, remoteMounts, type RemoteMounts } from "../remote/mounts.ts";
import { Engine, findEngine } from "./engine.ts";
import { standardImage } from "./image.ts";

const LABELS = { deployment: "skillhost.deployment", thread: "skillhost.thread", setup: "skillhost.setup" };
/** The supervisor and its helpers come on top of what commands may have. */
const SPARE = { processes: 32, bytes: 96 * MB };
/** Reaching a container again takes several requests, so one with nothing running is held for a while. */
const LINGER_MS = 60_000;

/** A thread's sandbox is a container with no network. `mustAnswer` makes an engine that is down an error at once. */
export async function createDocker(options: ProviderOptions, mustAnswer = false): Promise<Provider> {
  const { db, config, env, log, egress, standard, cache } = options;
  const host = findEngine(env);
  if (!host)
    throw new SkillhostError(503, "sandbox_unavailable", "No Docker engine was found. Start one, or set DOCKER_HOST.");
  const { cpus, runtime, timeout_seconds } = config.docker;
  const engine = new Engine(host, env, timeout_seconds);
  const { docker } = engine;
  if (mustAnswer) await engine.ask(docker.ping());
  if (config.total_memory_mb) {
    const message = "Docker cannot enforce sandbox.total_memory_mb. Remove it, and limit the engine's own memory.";
    throw new SkillhostError(400, "invalid_setting", message);
  }
  const { id: deployment } = await db.selectFrom("deployment").select("id").executeTakeFirstOrThrow();
  const image = standardImage(engine, options);
  const threadInstalls = config.thread_installs ?? true;
  const nameOf = (id: string): string => `skillhost-${deployment.slice(0, 8)}-${id}`;
  let template: ContainerCreateOptions | undefined;
  const support = fixedFolder(cache, async () => ({ ...supportFiles(standard), ...(await egress.files()) }));

  async function makeTemplate(): Promise<ContainerCreateOptions> {
    const info = await engine.ask(docker.info());
    // An engine that lacks one of these creates the container all the same, and only warns.
    const lacking = Object.entries({ memory: info.MemoryLimit, processes: info.PidsLimit, CPU: info.CpuCfsQuota });
    const [limit] = lacking.find(([, has]) => has === false) ?? [];
    if (limit)
      throw engine.failure(`cannot limit a container's ${limit}. A rootless engine needs cgroup v2, with delegation`);
    const { command, env: variables } = await supervisorCommand(config.idle_minutes * 60_000);
    const Memory = config.memory_mb * MB + SPARE.bytes;
    return {
      Image: image.name,
      Entrypoint: command,
      Env: Object.entries(variables).map(([name, value]) => `${name}=${value}`),
      User: `${USER_ID}:${USER_ID}`,
      Hostname: "sandbox",
      HostConfig: {
        NetworkMode: "none",
        CapDrop: ["ALL"],
        SecurityOpt: ["no-new-privileges"],
        Init: false,
        Runtime: runtime,
        Memory,
        MemorySwap: Memory,
        NanoCpus: Math.round(Math.min(cpus, info.NCPU) * 1e9),
        PidsLimit: config.max_processes + SPARE.processes,
        // Both count as memory. Chromium needs more than the usual 64 MB of the first.
        ShmSize: Memory,
        Tmpfs: { "/run": "mode=1777" },
        LogConfig: { Type: "none", Config: {} },
      },
    };
  }

  async function create(name: string, labels: Record<string, string>, AutoRemove: boolean): Promise<Container> {
    const { HostConfig, ...rest } = (template ??= await makeTemplate());
    const Labels = { ...labels, [LABELS.deployment]: deployment };
    const parameters = { ...rest, name, Labels, HostConfig: { ...HostConfig, AutoRemove } };
    const container = await engine.ask(docker.createContainer(parameters), 404);
    if (container) return container;
    await image.ensure((line) => log.info(line));
    return engine.ask(docker.createContainer(parameters));
  }

  /** In a new container, the first mounts are unpacked while the supervisor is still starting. */
  async function attach(
    container: Container,
    owner: Pick<SandboxOwner, "access" | "notify" | "lost">,
    isNew: boolean,
  ): Promise<{ supervisor: Supervised; mounts: RemoteMounts }> {
    const { key, folder } = await support();
    const common = [{ path: SUPPORT, key, folder }, ...indexMounts(egress.indexPaths)];
    const asRoot = (script: string, input?: Bytes): AsyncIterable<Buffer> => engine.asRoot(container, script, input);
    const supervisor = attachSupervisor(await engine.exec(container, RELAY), owner, options, timeout_seconds * 1000);
    try {
      const [record] = isNew ? [] : await Promise.all([text(asRoot(READ_RECORD)), supervisor.ready]);
      return { supervisor, mounts: remoteMounts({ asRoot, asUser: supervisor.script }, common, record) };
    } catch (error) {
      supervisor.close();
      throw error;
    }
  }

  const remove = (container: Container): Promise<unknown> =>
    engine.ask(container.remove({ force: true, v: true }), 404, 409);
  const stop = (container: Container): Promise<unknown> => engine.ask(container.stop({ t: 0 }), 304, 404);

  async function open(owner: SandboxOwner): Promise<Sandbox> {
    const setup = keyOf("setup", (template ??= await makeTemplate()));
    const named = docker.getContainer(nameOf(owner.id));
    let found = await engine.ask(named.inspect(), 404);
    if (found && (found.Config.Labels[LABELS.setup] !== setup || found.State.Dead))
      found = await remove(named).then(() => undefined);
    const labels = { [LABELS.thread]: owner.id, [LABELS.setup]: setup };
    const container = found ? docker.getContainer(found.Id) : await create(nameOf(owner.id), labels, false);
    const start = async (): ReturnType<typeof attach> => {
      await engine.ask(container.start(), 304);
      return attach(container, owner, !found);
    };
    const { supervisor, mounts } = await start().catch(async (error: unknown) => {
      // One that was running may have just reached its idle stop, or a command may have stopped its supervisor.
      if (!found?.State.Running) throw error;
      return stop(container).then(start);
    });
    return {
      ...supervisor,
      isNew: !found,
      diskId: container.id,
      mount: (wanted, only) => mounts.mount(wanted, only),
      detach: async () => supervisor.close(),
      async stop() {
        supervisor.close();
        await stop(container);
      },
    };
  }

  return {
    kind: "docker",
    isLocal: false,
    lingerMs: LINGER_MS,
    threadInstalls,
    limitations: [],
    description: describeSandbox(describeStandardSet(standard, standard.programs), threadInstalls),
    open,
    async remove(id) {
      await remove(docker.getContainer(nameOf(id)));
    },
    prepare: (progress) => image.ensure(progress),

    /** On the way it deletes the installers of servers that died before they could start them. */
    async *list() {
      const filters = { label: [`${LABELS.deployment}=${deployment}`] };
      for (const { Id, Labels, Created, State } of await engine.ask(docker.listContainers({ all: true, filters }))) {
        const [id, usedMs] = [Labels[LABELS.thread], Created * 1000];
        if (id) yield { id, usedMs };
        else if (State !== "running" && Date.now() - usedMs > 3_600_000) await remove(docker.getContainer(Id));
      }
    },

    installer: {
      runtime: async () => image.name,
      hasStandardSet: true,
      async run(process, wanted, target, notify) {
        await unlessAborted(
          image.ensure((line) => log.info(line)),
          process.signal,
        );
        const container = await create(nameOf(`install-${process.id}`), {}, true);
        try {
          await engine.ask(container.start());
          const { supervisor, mounts } = await attach(container, { access: () => process.access, notify }, true);
          return await mounts
            .install(wanted, target, config.disk_mb * MB, () => supervisor.run(process))
            .finally(() => supervisor.close());
        } finally {
          await remove(container);
        }
      },
    },

    close: async () => {},
  };
}

// What operators add to Brood: tools of MCP servers and of their own queue workers, and projects.
import type { ServiceContext } from '@brood/service';
import { loadableSchema } from '@brood/shared';
import type { McpServers, McpTool } from '../mcp/index.ts';
import { flatten } from '../model/flatten-schema.ts';
import { type AddedTool, type Additions, argumentsOf, outputResult } from './call.ts';
import { callQueueTool } from './queue-tools.ts';

/** Projects are registered by hand, so a few seconds' delay in offering the first is not noticed. */
const PROJECTS_TTL_MS = 2000;

function mcpTool({ name, description, parameters, readOnly, call: callServer }: McpTool): AddedTool {
  return {
    spec: { name, description, parameters: loadableSchema(parameters, '#') },
    repeatable: readOnly,
    async call({ turn }, call) {
      const { isError, ...output } = await callServer(argumentsOf(call), turn.signal, {
        principal: turn.run.spec.authority.principal.id,
      });
      return { results: [{ ...(await outputResult(turn, call, output)), ...(isError && { isError }) }] };
    },
  };
}

export class AddedTools {
  readonly #context: ServiceContext;
  readonly #queueTools: AddedTool[];
  readonly #servers: Promise<McpServers> | undefined;
  #projects: { any: Promise<boolean>; until: number } | undefined;
  #known: { mcpTools: readonly McpTool[] | undefined; additions: Additions } | undefined;

  constructor(context: ServiceContext) {
    const { config, log } = context;
    this.#context = context;
    this.#queueTools = Object.entries(config.queueTools).map(([name, tool]) => ({
      spec: { name, description: tool.description, parameters: loadableSchema(flatten(tool.parameters), '#') },
      // Only the commit of its record starts it.
      repeatable: true,
      call: (reply, call) => callQueueTool(reply, call, tool),
    }));
    if (Object.keys(config.mcpServers).length === 0) return;
    const options = { baseDir: config.baseDir, onProblem: (message: string) => log.warn(message) };
    this.#servers = import('../mcp/index.ts').then(({ McpServers }) => new McpServers(config.mcpServers, options));
  }

  async additions(): Promise<Additions> {
    const mcpTools = this.#servers && (await (await this.#servers).tools());
    const hasProjects = await this.#hasProjects();
    if (!this.#known || this.#known.mcpTools !== mcpTools || this.#known.additions.hasProjects !== hasProjects) {
      const tools = new Map(
        [...this.#queueTools, ...(mcpTools ?? []).map(mcpTool)].map((tool) => [tool.spec.name, tool]),
      );
      this.#known = { mcpTools, additions: { tools, hasProjects } };
    }
    return this.#known.additions;
  }

  #hasProjects(): Promise<boolean> {
    const { store, config } = this.#context;
    if (!this.#projects || performance.now() > this.#projects.until) {
      const any = store.records.projects(config).then((projects) => projects.length > 0);
      this.#projects = { any, until: performance.now() + PROJECTS_TTL_MS };
    }
    return this.#projects.any;
  }

  async close(): Promise<void> {
    await (await this.#servers)?.close();
  }
}

import { writeFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { prepareDataDir, trustConfig } from '@brood/service';
import { printJson } from '../terminal/text.ts';

const STARTER = `// Brood's configuration, in JSON5. Every key is optional, and the values that are set here are the defaults.
// "\${NAME}" is replaced by that environment variable. Restart Brood after a change; \`brood doctor\` checks it.
{
  models: {
    providers: {
      // Anthropic, OpenAI, Gemini, OpenRouter, xAI, DeepSeek, Mistral and Groq need only a key, as in GROQ_API_KEY.
      // A cloud finds its usual credentials by itself:
      // "amazon-bedrock": { region: "us-east-1" },
      // "google-vertex": { project: "my-project" },
      // azure: { baseUrl: "https://my-resource.openai.azure.com", models: [{ id: "my-deployment" }] },
      // Servers of your own:
      // ollama: { models: [{ id: "qwen3", contextWindow: 32768 }] },
      // local: {
      //   api: "openai-completions", // or anthropic-messages, openai-responses, google-generative-ai
      //   baseUrl: "http://127.0.0.1:8080/v1",
      //   apiKey: "\${LOCAL_KEY}",
      //   models: [{ id: "my-model", contextWindow: 128000, cost: { input: 3, output: 15 } }], // $ per million tokens
      // },
    },
  },

  agents: {
    defaults: {
      // model: "local/my-model", // Default: the first provider's.
      // workspace: "./project", // The folder that agents work in. Default: this file's.
      sandbox: {
        mode: "all", // Commands see the workspace and the system's programs, and nothing else.
        network: false,
      },
      subagents: {
        maxConcurrent: 8, // Children of one session that run at once. The rest queue.
        maxChildrenPerAgent: 5, // Unfinished children of one session. More are refused.
        maxSpawnDepth: 5,
        runTimeoutSeconds: 0, // 0: no limit.
        // allowAgents: ["reviewer"], // Other agents that may be spawned.
      },
    },
    entries: {
      main: {}, // The default agent.
      // reviewer: { instructions: "Review code. Change nothing.", tools: { deny: ["write", "edit", "exec"] } },
    },
  },

  tools: { profile: "coding" }, // Or minimal, messaging, full.

  // What one run and all its descendants may use. \`usd\` caps their cost too.
  budgets: { tree: { spawns: 1000, tokens: 100000000 } },
}
`;

export async function init(name: string, flags: { data?: string; json?: boolean }): Promise<void> {
  const file = resolve(name);
  const dataDir = await prepareDataDir(flags.data);
  await writeFile(file, STARTER, { flag: 'wx' }).catch(({ code, message }) => {
    throw new Error(
      code === 'EEXIST' ? `${file} already exists, and is left as it is` : `cannot write ${file}: ${message}`,
    );
  });
  await trustConfig(dataDir, file);
  if (flags.json) return printJson({ file });
  console.log(`Wrote ${file}. Edit it, then check it with \`brood doctor\`.`);
}

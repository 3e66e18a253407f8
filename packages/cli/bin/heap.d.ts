export const serverOptions: { flags: string[]; env: NodeJS.ProcessEnv };

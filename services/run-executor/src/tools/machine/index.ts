import type { MachineTool } from '../tool.ts';
import { editTool } from './edit.ts';
import { execTool } from './exec.ts';
import { globTool } from './glob.ts';
import { grepTool } from './grep.ts';
import { lsTool } from './ls.ts';
import { processTool } from './process.ts';
import { readTool } from './read.ts';
import { writeTool } from './write.ts';

export const machineTools: MachineTool[] = [
  readTool,
  writeTool,
  editTool,
  lsTool,
  grepTool,
  globTool,
  execTool,
  processTool,
];

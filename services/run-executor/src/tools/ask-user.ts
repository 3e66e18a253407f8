import { LIMITS, shortText } from '@brood/shared';
import { z } from 'zod';

export const askUserTool = {
  description:
    'Ask the person you work for a question, and wait for the answer. Only for what you cannot find out or decide yourself.',
  parameters: z.strictObject({
    question: z.string().trim().min(1).max(LIMITS.announcedChars).describe('In full: they do not see your work.'),
    choices: z.array(shortText).max(20).optional().describe('Answers to offer. They may give another.'),
  }),
};

export { type Fetched, fetchUrl } from './fetch-url.ts';

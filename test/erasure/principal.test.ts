import { testErasingPrincipal } from './principal.ts';

testErasingPrincipal();

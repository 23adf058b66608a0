# Tests of the PTX interpreter.

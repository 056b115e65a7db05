# Runs an example in one go, and again in two parts with --resume. Both must leave the same files.
# PROGRAM is the command, HALF and WHOLE its flags for the two lengths, and FOLDER is for its output.

function(run)
  execute_process(COMMAND ${PROGRAM} ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

file(REMOVE_RECURSE ${FOLDER})
run(${WHOLE} --out ${FOLDER}/straight)
run(${HALF} --out ${FOLDER}/resumed)
# As from a run that was killed after its last checkpoint.
file(APPEND ${FOLDER}/resumed/log.csv "99999,1,1,1\n1000")
run(${WHOLE} --out ${FOLDER}/resumed --resume)

foreach(name IN ITEMS checkpoint.safetensors log.csv)
  file(SHA256 ${FOLDER}/straight/${name} straight)
  file(SHA256 ${FOLDER}/resumed/${name} resumed)
  if(NOT straight STREQUAL resumed)
    message(FATAL_ERROR "the resumed run left another ${name}")
  endif()
endforeach()

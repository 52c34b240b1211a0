# Run one prompt, and print the answer.
use ../minime.nu

minime run "What is the capital of France?" --config ($env.FILE_PWD | path join agent.yaml)

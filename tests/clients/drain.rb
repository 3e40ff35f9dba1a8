# Long jobs that note their starts and ends. Usage: drain.rb fill SECONDS... | work
require "socket"
require "sidekiq"

class Nap
  include Sidekiq::Worker
  def perform(number, seconds)
    Sidekiq.redis { |redis| redis.lpush("started", number) }
    sleep seconds
    Sidekiq.redis { |redis| redis.sadd("finished", [number]) }
  end
end

if $PROGRAM_NAME != __FILE__
  def Socket.gethostname = ENV.fetch("HOST_NAME")
elsif ARGV.shift == "fill"
  ARGV.each_with_index { |seconds, number| Nap.set(queue: "jobs").perform_async(number, seconds.to_i) }
else
  exec "sidekiq", "--require", "./#{__FILE__}", "--queue", "jobs", "--concurrency", "1"
end

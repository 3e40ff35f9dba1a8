# Fills queues through Sidekiq when run, and is the file that its worker loads.
require "sidekiq"

class Hold
  include Sidekiq::Worker
  def perform = sleep(600)
end

if $PROGRAM_NAME == __FILE__
  3.times { Hold.set(queue: "jobs").perform_async }
  Hold.set(queue: "other").perform_async
  [["jobs", -5], ["jobs", 3600], ["jobs", 3600], ["other", -5], ["other", 3600]].each do |queue, delay|
    Sidekiq::Client.push("class" => Hold, "queue" => queue, "args" => [], "at" => Time.now.to_f + delay)
  end
end
